xrun_add_room(
  SOURCES channel.cpp client.cpp deadline.cpp interruption.cpp
  USES rendezvous/protocol)
