xrun_add_folder_library(xrun_scheduler_adapters
  start/carrier.cpp
  start/process_carrier.cpp)
target_link_libraries(xrun_scheduler_adapters PUBLIC xrun_common)

add_subdirectory(allocation)
add_subdirectory(ssh)
