xrun_add_room(
  SOURCES driver.cpp job.cpp job_monitor.cpp job_state.cpp late_agents.cpp report_recorder.cpp
    root_fences.cpp scheduler_query.cpp shutdown.cpp silence_watch.cpp spawned_worlds.cpp supervisor.cpp
  USES launcher/keyboard launcher/membership launcher/mpi launcher/report launcher/status/live
    launcher/time_limit rendezvous/store rendezvous/tree)
