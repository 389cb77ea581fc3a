xrun_add_room(
  SOURCES flag_names.cpp flag_parser.cpp own_options.cpp
  USES launcher/plan)
target_link_libraries(xrun_launcher_cli_options PRIVATE CLI11::CLI11)
set_property(SOURCE flag_parser.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON) # CLI11 is slow enough alone
