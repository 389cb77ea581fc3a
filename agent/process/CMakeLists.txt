xrun_add_room(
  SOURCES cgroups.cpp descendants.cpp guardian.cpp local_ranks.cpp outside_signals.cpp
    parallel_tasks.cpp pmix_process.cpp rank_streams.cpp
  USES rendezvous/protocol scheduler_adapters)
