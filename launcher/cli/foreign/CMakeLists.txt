xrun_add_room(
  SOURCES horovodrun_flags.cpp mpirun_flags.cpp translation.cpp yaml_settings.cpp
  USES launcher/cli/options)
target_link_libraries(xrun_launcher_cli_foreign PRIVATE yaml_headers)
