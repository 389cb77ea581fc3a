xrun_add_room(
  SOURCES gpu_use.cpp
  USES agent/binding rendezvous/status)
