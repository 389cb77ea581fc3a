xrun_add_room(
  SOURCES container_commands.cpp runtime_flags.cpp script_words.cpp
  USES common/os)
