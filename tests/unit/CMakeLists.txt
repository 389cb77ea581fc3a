if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  add_library(catch_main ALIAS Catch2::Catch2WithMain)
else()
  add_library(catch_main STATIC catch_main.cpp)
  target_link_libraries(catch_main PUBLIC Catch2::Catch2)
  target_compile_options(catch_main PRIVATE -O0)
endif()

add_custom_target(unit_tests)

# xrun_add_unit_tests(NAME LIBRARY SOURCES...)
function(xrun_add_unit_tests name library)
  add_executable(${name}_tests ${ARGN})
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_tests PRIVATE ${library} catch_main)
  target_compile_options(${name}_tests PRIVATE -O0) # optimising Catch2's macros takes minutes
  add_test(NAME ${name} COMMAND ${name}_tests)
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
  add_dependencies(unit_tests ${name}_tests)
endfunction()

xrun_add_unit_tests(common xrun_common common_test.cpp)
xrun_add_unit_tests(start xrun_scheduler_adapters start_test.cpp)
xrun_add_unit_tests(rendezvous xrun_rendezvous protocol_test.cpp network_test.cpp embedded_test.cpp)
xrun_add_unit_tests(agent xrun_agent agent_test.cpp inspection_test.cpp frameworks_test.cpp binding_test.cpp)
xrun_add_unit_tests(mpi xrun_agent mpi_test.cpp)
xrun_add_unit_tests(launcher xrun_launcher plan_test.cpp job_state_test.cpp diagnosis_test.cpp status_test.cpp
  scheduler_ending_test.cpp)
xrun_add_unit_tests(worker xrun_worker kernels_test.cpp pacing_test.cpp route_choice_test.cpp schedule_test.cpp)

add_subdirectory(allocation)
add_subdirectory(ssh)
