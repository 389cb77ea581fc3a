xrun_add_room(
  SOURCES arguments.cpp call_journal.cpp find_world.cpp first_error.cpp fork_guard.cpp
    watchdog.cpp world.cpp
  USES rendezvous/pmix rendezvous/standalone worker_lib/kernels)
