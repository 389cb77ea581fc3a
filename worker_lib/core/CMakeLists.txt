xrun_add_room(
  SOURCES arguments.cpp call_journal.cpp first_error.cpp watchdog.cpp world.cpp
  USES rendezvous/pmix rendezvous/standalone worker_lib/kernels)
