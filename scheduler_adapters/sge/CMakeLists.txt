xrun_add_room(
  SOURCES gpus.cpp qrsh.cpp sge.cpp
  USES scheduler_adapters/interface)
