xrun_add_room(
  SOURCES api.cpp batch.cpp boundary.cpp call_queue.cpp calls_api.cpp communicator.cpp
    communicator_on_gpu.cpp communicator_parts.cpp job.cpp rendezvous_api.cpp rendezvous_handle.cpp
  USES worker_lib/gpu)
