xrun_add_room(
  SOURCES half_average.cpp host_route.cpp many_nodes.cpp one_node.cpp tuning.cpp
  USES worker_lib/transport)
