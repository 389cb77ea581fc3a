xrun_add_room(
  SOURCES point_to_point.cpp shared_slots.cpp
  USES worker_lib/core)
