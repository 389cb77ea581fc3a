# Rank programs for the integration and cluster tests. Like train, they carry the library, so that
# they can be copied to the lab.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)

foreach(program check_collectives check_requests desert embedded misbehave)
  add_executable(${program} ${program}.cpp)
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${program} PRIVATE xrun_worker_lib_api)
endforeach()

configure_file(holdup.py ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/holdup.py COPYONLY)
configure_file(attempt_witness.py ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/attempt_witness.py COPYONLY)
configure_file(resident.py ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/resident.py COPYONLY)
configure_file(bad_caller.py ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/bad_caller.py COPYONLY)

add_executable(scripted_libxrun watch/scripted_libxrun.cpp)
target_link_libraries(scripted_libxrun PRIVATE xrun_worker_lib_api)

add_executable(probe ../benchmarks/probe.c)
target_compile_definitions(probe PRIVATE XRUN)
target_link_libraries(probe PRIVATE xrun_worker_lib_api quick_start)

add_library(nvml_stand_in MODULE nvml_stand_in.c)
find_file(NVML_HEADER nvml.h NO_CACHE NO_DEFAULT_PATH
  PATHS $ENV{XRUN_TEST_ENVS} /opt/xrun-test
  PATH_SUFFIXES nvml/targets/x86_64-linux/include nvml/targets/sbsa-linux/include)
if(NOT NVML_HEADER)
  set(NVML_HEADER ${PROJECT_SOURCE_DIR}/common/gpu/nvml_api.h)
endif()
target_compile_definitions(nvml_stand_in PRIVATE NVML_HEADER="${NVML_HEADER}")
set_target_properties(nvml_stand_in PROPERTIES
  OUTPUT_NAME nvidia-ml
  SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/stand_in)

add_executable(made_up_page made_up_page.cpp)
target_link_libraries(made_up_page PRIVATE xrun_launcher_report)

add_executable(deny deny.c)
