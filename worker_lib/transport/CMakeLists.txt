add_subdirectory(interface)

xrun_add_room(
  SOURCES acceptor.cpp bootstrap.cpp connect.cpp flow.cpp memory_handover.cpp reachability.cpp
    shared_memory.cpp switchboard.cpp tcp_network.cpp wait.cpp
  USES worker_lib/transport/interface)
