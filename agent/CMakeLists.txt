add_subdirectory(process)
add_subdirectory(io)
add_subdirectory(binding)
add_subdirectory(inspection)
add_subdirectory(debuggers)
add_subdirectory(frontends)
add_subdirectory(preload)

xrun_add_room(
  SOURCES agent.cpp attempt.cpp health_check.cpp local_world.cpp node_command.cpp
    rank_environment.cpp rank_server.cpp registration.cpp spare_preloading.cpp spawned_ranks.cpp
  USES agent/debuggers agent/frontends/frameworks agent/frontends/mpi agent/io agent/preload
    rendezvous/tree)

add_executable(xrun-agent main.cpp pmix_accept.cpp)
target_link_libraries(xrun-agent PRIVATE xrun_agent quick_start)
