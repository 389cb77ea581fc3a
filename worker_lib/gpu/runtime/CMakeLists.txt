xrun_add_room(
  SOURCES average_kernels.cpp cuda_driver.cpp device.cpp gpu_average.cpp memory.cpp nccl_library.cpp
    nccl_search.cpp
  USES worker_lib/core)
