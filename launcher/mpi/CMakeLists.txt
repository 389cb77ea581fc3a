xrun_add_room(
  SOURCES mpi_services.cpp name_table.cpp roster.cpp spawn_plan.cpp subset_fences.cpp
  USES launcher/plan)
