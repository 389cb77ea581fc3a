if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  add_library(catch_main ALIAS Catch2::Catch2WithMain)
else()
  add_library(catch_main STATIC catch_main.cpp)
  target_link_libraries(catch_main PUBLIC Catch2::Catch2)
  target_compile_options(catch_main PRIVATE -O0)
endif()

add_custom_target(unit_tests)

# xrun_add_unit_tests(NAME LIBRARIES SOURCES...)
function(xrun_add_unit_tests name libraries)
  add_executable(${name}_tests ${ARGN})
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_tests PRIVATE ${libraries} catch_main)
  target_compile_options(${name}_tests PRIVATE -O0) # optimising Catch2's macros takes minutes
  add_test(NAME ${name} COMMAND ${name}_tests)
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
  add_dependencies(unit_tests ${name}_tests)
endfunction()

# The folders here mirror the rooms. Each of the top ones is a program, since Catch2 is slow to compile.
function(xrun_add_unit_test_folder folder)
  xrun_escape_for_glob(pattern ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${pattern}/*_test.cpp)
  xrun_add_unit_tests(${folder} "${ARGN}" ${sources})
endfunction()

xrun_add_unit_test_folder(common xrun_common_containers xrun_common_gpu)
xrun_add_unit_test_folder(scheduler_adapters xrun_scheduler_adapters OpenSSL::Crypto)
xrun_add_unit_test_folder(rendezvous xrun_rendezvous_standalone xrun_rendezvous_tree)
xrun_add_unit_test_folder(agent xrun_agent)
xrun_add_unit_test_folder(launcher xrun_launcher_cli xrun_launcher_doctor xrun_launcher_join
  xrun_launcher_status_client)
xrun_add_unit_test_folder(worker_lib xrun_worker_lib_api)
