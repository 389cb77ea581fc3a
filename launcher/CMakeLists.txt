xrun_add_folder_library(xrun_launcher
  console.cpp
  dry_run.cpp
  extra_launchers.cpp
  flag_names.cpp
  flag_parser.cpp
  fence_keeper.cpp
  foreign/horovodrun_flags.cpp
  foreign/mpirun_flags.cpp
  foreign/translation.cpp
  foreign/yaml_settings.cpp
  framework_plan.cpp
  gpu_plan.cpp
  input_reader.cpp
  job.cpp
  job_state.cpp
  options.cpp
  output_files.cpp
  output_formatter.cpp
  own_options.cpp
  placement.cpp
  plan.cpp
  restarts.cpp
  scheduler_query.cpp
  startup.cpp
  wireup.cpp)
add_subdirectory(doctor)
target_link_libraries(xrun_launcher
  PUBLIC xrun_rendezvous xrun_scheduler_adapters
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json yaml_headers)
add_subdirectory(diagnosis)
add_subdirectory(manual)
add_subdirectory(settings)
add_subdirectory(status)
set_property(SOURCE flag_parser.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON) # CLI11 is slow enough alone

add_executable(xrun main.cpp)
target_link_libraries(xrun PRIVATE xrun_launcher quick_start)
add_dependencies(xrun xrun_manual xrun-agent)
