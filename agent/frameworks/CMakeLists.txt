target_sources(xrun_agent PRIVATE
  front_ends.cpp
  held_ports.cpp
  horovod_store.cpp
  http_request.cpp
  http_server.cpp
  name_check.cpp
  outer_launcher.cpp
  rank_hooks.cpp
  unreachable_values.cpp
  variables.cpp)

add_subdirectory(hooks)
