# Every build compiles the targets. Only that of scripts/fuzz has libFuzzer to link them with.
add_library(fuzz_targets OBJECT ranks_output.cpp targets.cpp users_text.cpp)
target_include_directories(fuzz_targets PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzz_targets
  PUBLIC xrun_agent xrun_launcher_cli xrun_launcher_io xrun_launcher_status_client)

if(XRUN_SANITIZE MATCHES fuzzer-no-link)
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz_targets)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
