# It carries its own copy of the library, so that the one file can be tried on any host.
add_executable(train train.cpp)
target_link_libraries(train PRIVATE xrun_worker_lib_api CLI11::CLI11 quick_start)

if(XRUN_CUDA_TARGETS)
  set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
  add_custom_command(OUTPUT ${fatbin}
    COMMAND ${XRUN_NVCC} -std=c++17 -fatbin ${XRUN_CUDA_TARGETS} kernels.cu -o ${fatbin}
    DEPENDS kernels.cu model.hpp
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_property(SOURCE train.cpp PROPERTY OBJECT_DEPENDS ${fatbin})
  target_compile_definitions(train PRIVATE TRAIN_KERNELS="${fatbin}")
  target_link_libraries(train PRIVATE cuda_headers ${CMAKE_DL_LIBS})
endif()
