xrun_add_room(
  SOURCES duration.cpp plain_text.cpp text.cpp
  USES common)
