xrun_add_room(
  SOURCES gpu_file.cpp pbs.cpp ticket_file.cpp tmrsh.cpp
  USES scheduler_adapters/interface)
