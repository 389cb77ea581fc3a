xrun_add_room(
  SOURCES call_log.cpp frame.cpp ticket.cpp
  USES common/gpu)
