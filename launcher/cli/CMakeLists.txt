add_subdirectory(options)
add_subdirectory(foreign)
add_subdirectory(settings)
add_subdirectory(manual)

xrun_add_room(
  SOURCES command_line.cpp flag_parser.cpp
  USES launcher/cli/manual)
target_link_libraries(xrun_launcher_cli PRIVATE CLI11::CLI11)
set_property(SOURCE flag_parser.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON) # CLI11 is slow enough alone
