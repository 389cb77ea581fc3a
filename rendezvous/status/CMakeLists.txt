xrun_add_room(
  SOURCES call_gatherer.cpp call_summary.cpp exit_details.cpp
  USES rendezvous/protocol)
