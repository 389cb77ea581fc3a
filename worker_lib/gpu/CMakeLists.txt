add_subdirectory(runtime)

xrun_add_room(
  SOURCES deferred_checks.cpp gpu_collectives.cpp gpu_front.cpp nccl_communicator.cpp nccl_route.cpp
    nccl_shutdown.cpp nccl_watchdog.cpp rank_facts.cpp report.cpp route_choice.cpp staged_route.cpp
    team.cpp
  USES worker_lib/collectives worker_lib/gpu/runtime)
