set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_subdirectory(unit)
add_subdirectory(benchmarks/scale)
add_subdirectory(stand_ins)
add_subdirectory(gpu_check)
add_subdirectory(programs)
add_subdirectory(gpu/programs)

# Only so that it keeps compiling, and is linted. scripts/fuzz builds the real thing.
add_library(fuzz_targets OBJECT fuzz/targets.cpp)
target_link_libraries(fuzz_targets PRIVATE xrun_agent xrun_launcher_plan)
