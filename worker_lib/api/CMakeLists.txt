xrun_add_room(
  SOURCES api.cpp boundary.cpp call_queue.cpp calls_api.cpp communicator.cpp communicator_on_gpu.cpp job.cpp
    rendezvous_api.cpp rendezvous_handle.cpp
  USES worker_lib/gpu)
