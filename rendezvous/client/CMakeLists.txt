xrun_add_room(
  SOURCES client.cpp interruption.cpp
  USES rendezvous/protocol)
