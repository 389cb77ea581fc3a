xrun_add_room(
  SOURCES call_gatherer.cpp call_summary.cpp
  USES rendezvous/protocol)
