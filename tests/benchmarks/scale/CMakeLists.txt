add_library(scale_simulation STATIC network.cpp node.cpp ranks.cpp root.cpp simulation.cpp)
target_include_directories(scale_simulation PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(scale_simulation PUBLIC xrun_launcher_cli xrun_launcher_job)

add_executable(simulate_scale announcements.cpp main.cpp)
target_link_libraries(simulate_scale PRIVATE scale_simulation)

xrun_add_unit_tests(scale scale_simulation growth_test.cpp)

add_executable(sum_and_wait sum_and_wait.c)
target_link_libraries(sum_and_wait PRIVATE xrun_worker_lib_api)
set_target_properties(sum_and_wait PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/programs/bin) # which the lab is given
