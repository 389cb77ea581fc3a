xrun_add_room(
  SOURCES horovodrun_flags.cpp mpirun_flags.cpp translation.cpp yaml_settings.cpp
    deepspeed_flags.cpp python_in_front.cpp torchrun_flags.cpp torchrun_layout.cpp torchrun_logs.cpp
    launcher_parameters.cpp mpiexec_pinning.cpp mpirun_placement.cpp mpirun_remote_shell.cpp
    parameter_settling.cpp file_of_words.cpp
  USES launcher/cli/options)
target_link_libraries(xrun_launcher_cli_foreign PRIVATE yaml_headers)
