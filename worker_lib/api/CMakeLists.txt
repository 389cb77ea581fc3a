xrun_add_room(
  SOURCES api.cpp boundary.cpp communicator.cpp fork_guard.cpp rendezvous_api.cpp
    rendezvous_handle.cpp
  USES worker_lib/gpu)
