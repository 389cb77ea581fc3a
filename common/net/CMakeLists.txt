xrun_add_room(
  SOURCES interfaces.cpp port_range.cpp resolver.cpp secret.cpp socket.cpp
  USES common/os)
