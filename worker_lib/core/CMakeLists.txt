xrun_add_room(
  SOURCES arguments.cpp call_journal.cpp call_log_writer.cpp find_world.cpp first_error.cpp fork_guard.cpp
    sleeping_threads.cpp watchdog.cpp world.cpp
  USES rendezvous/pmix rendezvous/standalone worker_lib/kernels)
