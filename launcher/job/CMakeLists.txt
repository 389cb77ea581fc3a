xrun_add_room(
  SOURCES job.cpp job_monitor.cpp job_state.cpp launcher_signals.cpp restarts.cpp root_fences.cpp scheduler_query.cpp
    shutdown.cpp silence_watch.cpp startup.cpp supervisor.cpp wireup.cpp
  USES launcher/io launcher/status rendezvous/store rendezvous/tree)
