xrun_add_room(
  SOURCES inspector.cpp mpi_processes.cpp oom_kills.cpp rank_processes.cpp stacks.cpp
  USES agent/process)
