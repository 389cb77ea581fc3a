add_subdirectory(options)
add_subdirectory(foreign)
add_subdirectory(settings)
add_subdirectory(manual)

xrun_add_room(
  SOURCES command_line.cpp
  USES launcher/cli/manual)
