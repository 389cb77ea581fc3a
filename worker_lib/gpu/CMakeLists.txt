add_subdirectory(runtime)
add_subdirectory(routing)

xrun_add_room(
  SOURCES comm_context.cpp gpu_collectives.cpp gpu_dispatcher.cpp gpu_messenger.cpp
    nccl_communicator.cpp nccl_route.cpp nccl_shutdown.cpp nccl_watchdog.cpp pair_route.cpp
    staged_route.cpp
  USES worker_lib/collectives worker_lib/gpu/routing worker_lib/messages)
