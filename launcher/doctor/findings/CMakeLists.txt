xrun_add_room(
  SOURCES findings.cpp
  USES rendezvous/protocol)
