xrun_add_room(
  SOURCES channel.cpp client.cpp interruption.cpp
  USES rendezvous/protocol)
