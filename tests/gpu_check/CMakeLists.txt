if(TARGET cuda_headers AND XRUN_NCCL_INCLUDE_DIR)
  add_executable(gpu-check-rank main.cpp bandwidth.cpp results.cpp
 further_collectives.cpp messages.cpp)
  target_include_directories(gpu-check-rank PRIVATE .. ${PROJECT_SOURCE_DIR}/worker_lib/examples)
  target_link_libraries(gpu-check-rank PRIVATE xrun_worker_lib_api cuda_headers quick_start ${CMAKE_DL_LIBS})
  # In a bundle it sits beside xrun, and finds its libraries in the same way.
  target_link_options(gpu-check-rank PRIVATE LINKER:--disable-new-dtags)
  set_target_properties(gpu-check-rank PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/programs/bin
    BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH $ORIGIN/${bundle_from_bin})
endif()
