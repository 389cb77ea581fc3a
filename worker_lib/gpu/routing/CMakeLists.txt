xrun_add_room(
  SOURCES rank_facts.cpp report.cpp route_choice.cpp
  USES worker_lib/gpu/runtime)
