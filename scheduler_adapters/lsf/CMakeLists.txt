xrun_add_room(
  SOURCES lsf.cpp
  USES scheduler_adapters/interface)
