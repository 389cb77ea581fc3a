xrun_add_room(
  SOURCES call_log.cpp frame.cpp ticket.cpp wait_report.cpp
  USES common/gpu)
