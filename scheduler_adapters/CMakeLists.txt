xrun_add_folder_library(xrun_scheduler_adapters
  gpu_grant.cpp
  host_variables.cpp
  start/carrier.cpp
  start/carriers.cpp
  start/child_watch.cpp
  start/host_index.cpp
  start/process_carrier.cpp
  start/qrsh.cpp
  start/route.cpp
  start/slurm_ending.cpp
  start/srun.cpp)
target_link_libraries(xrun_scheduler_adapters PUBLIC xrun_common)

add_subdirectory(allocation)
add_subdirectory(ssh)
