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
  set_tests_properties(${name} PROPERTIES TIMEOUT 120)
  add_dependencies(unit_tests ${name}_tests)
endfunction()

add_subdirectory(allocation)
add_subdirectory(ssh)
