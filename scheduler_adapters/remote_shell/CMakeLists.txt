xrun_add_room(
  SOURCES remote_shell_process.cpp ticket_call.cpp
  USES rendezvous/net scheduler_adapters/start)
