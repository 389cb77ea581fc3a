xrun_add_room(
  SOURCES debugger_session.cpp debugger_terminal.cpp debuggers.cpp tracer_watch.cpp
  USES agent/process rendezvous/protocol)
