xrun_add_room(
  SOURCES scheduler.cpp variable.cpp
  USES common/gpu scheduler_adapters/start)
