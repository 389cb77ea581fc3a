set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_subdirectory(unit)
add_subdirectory(benchmarks/scale)
add_subdirectory(stand_ins)
add_subdirectory(gpu_check)
add_subdirectory(programs)
add_subdirectory(gpu/programs)
add_subdirectory(fuzz)
