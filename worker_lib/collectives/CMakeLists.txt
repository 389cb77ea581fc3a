xrun_add_room(
  SOURCES all_to_all.cpp fusion.cpp half_average.cpp host_route.cpp inbox_reducer.cpp many_nodes.cpp
    one_node.cpp schedule.cpp schedule_runner.cpp tuning.cpp two_nodes.cpp
  USES worker_lib/transport/interface)
