xrun_add_room(
  SOURCES gpu_lists.cpp scheduler.cpp variable.cpp
  USES common/gpu scheduler_adapters/start)
