xrun_add_room(
  SOURCES shared_slots.cpp
  USES worker_lib/core)
