xrun_add_room(
  SOURCES interfaces.cpp resolver.cpp socket.cpp
  USES common/os)
