xrun_add_room(
  SOURCES job.cpp job_monitor.cpp job_state.cpp restarts.cpp root_fences.cpp scheduler_query.cpp
    startup.cpp wireup.cpp
  USES launcher/io launcher/status rendezvous/store rendezvous/tree)
