if(NOT TARGET cuda_headers OR NOT XRUN_NCCL_INCLUDE_DIR)
  return()
endif()

function(add_stand_in target name soversion folder)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name}
    SOVERSION ${soversion}
    BUILD_RPATH_USE_ORIGIN ON
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/programs/bin/${folder})
  target_include_directories(${target} PRIVATE . .. ${PROJECT_SOURCE_DIR}/worker_lib/include)
  target_link_libraries(${target} PUBLIC cuda_headers PRIVATE Threads::Threads)
  target_link_options(${target} PRIVATE LINKER:-z,nodelete) # its threads outlive a dlclose
  if(XRUN_SANITIZE STREQUAL thread) # which takes the loader's freeing of dynamic TLS for a race
    target_compile_options(${target} PRIVATE -ftls-model=initial-exec)
  endif()
endfunction()

add_stand_in(cuda_stand_in cuda 1 stand_in
  cuda/devices.cpp cuda/kernels.cpp cuda/memory.cpp cuda/ptx.cpp cuda/streams.cpp)
target_include_directories(cuda_stand_in PRIVATE ${PROJECT_SOURCE_DIR}/worker_lib/examples)

add_stand_in(nccl_stand_in nccl 2 stand_in/nccl
  nccl/api.cpp nccl/calls.cpp nccl/hub.cpp nccl/neighbours.cpp nccl/post_office.cpp)
target_link_libraries(nccl_stand_in PRIVATE cuda_stand_in ${CMAKE_DL_LIBS})
