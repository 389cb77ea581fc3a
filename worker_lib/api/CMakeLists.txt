xrun_add_room(
  SOURCES api.cpp boundary.cpp communicator.cpp embedded_api.cpp embedded_rendezvous.cpp
    fork_guard.cpp
  USES worker_lib/gpu)
