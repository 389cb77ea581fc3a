xrun_add_room(
  SOURCES gpus.cpp listing.cpp programs.cpp qrsh.cpp sge.cpp standing.cpp
  USES scheduler_adapters/interface)
