xrun_add_room(
  SOURCES pbs.cpp
  USES scheduler_adapters/interface)
