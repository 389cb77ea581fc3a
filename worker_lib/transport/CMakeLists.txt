xrun_add_room(
  SOURCES bootstrap.cpp memory_handover.cpp schedule.cpp shared_memory.cpp tcp_network.cpp
  USES worker_lib/core)
