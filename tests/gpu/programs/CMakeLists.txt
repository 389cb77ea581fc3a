if(NOT XRUN_CUDA_INCLUDE_DIR OR NOT XRUN_NCCL_INCLUDE_DIR)
  return()
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/programs/bin)

add_executable(gpu_scenarios gpu_scenarios.cpp)
add_executable(gpu_further_scenarios gpu_further_scenarios.cpp)
add_executable(check_gpu_averages check_gpu_averages.cpp)
add_executable(check_gpu_collectives through_gpu.cpp ../../programs/check_collectives.cpp)
foreach(collective allreduce broadcast allgather reduce_scatter)
  target_link_options(check_gpu_collectives PRIVATE LINKER:--wrap=xrun_${collective})
endforeach()

foreach(program gpu_scenarios gpu_further_scenarios check_gpu_averages check_gpu_collectives)
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${program} PRIVATE xrun_worker_lib_api cuda_stand_in)
endforeach()

# Where the real libraries and nvcc are, for the tests that look at them.
set(toolkit ${XRUN_CUDA_INCLUDE_DIR}/.. ${XRUN_NCCL_INCLUDE_DIR}/..)
find_library(XRUN_REAL_NCCL NAMES nccl libnccl.so.2 HINTS ${toolkit} PATH_SUFFIXES lib lib64)
find_library(XRUN_REAL_CUDA cuda HINTS ${toolkit} PATH_SUFFIXES lib/stubs lib64/stubs)
add_executable(check_gpu_abi check_gpu_abi.cpp)
target_link_libraries(check_gpu_abi PRIVATE xrun_worker_lib_api cuda_headers)
file(WRITE ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/real_gpu_libraries
  "${XRUN_REAL_CUDA}\n${XRUN_REAL_NCCL}\n${XRUN_NVCC}\n")
