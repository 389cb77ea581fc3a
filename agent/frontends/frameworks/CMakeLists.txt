xrun_add_room(
  SOURCES deepspeed_buffers.cpp front_ends.cpp held_ports.cpp horovod_store.cpp http_request.cpp
    http_server.cpp name_check.cpp outer_launcher.cpp rank_hooks.cpp torchrun_habits.cpp
    unreachable_values.cpp variables.cpp
  USES agent/frontends rendezvous/net rendezvous/store)
target_link_libraries(xrun_agent_frontends_frameworks PRIVATE ${CMAKE_DL_LIBS})

add_subdirectory(hooks)
