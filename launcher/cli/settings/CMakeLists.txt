xrun_add_room(
  SOURCES config_file.cpp settings.cpp show_config.cpp sources.cpp
  USES launcher/cli/options)
target_link_libraries(xrun_launcher_cli_settings PRIVATE nlohmann_json::nlohmann_json)
