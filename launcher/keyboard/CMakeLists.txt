xrun_add_room(
  SOURCES keyboard.cpp turns.cpp user_terminal.cpp
  USES launcher/io)
