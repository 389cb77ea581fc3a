xrun_add_room(
  SOURCES listed_job.cpp scheduler.cpp variable.cpp
  USES common/gpu scheduler_adapters/start)
