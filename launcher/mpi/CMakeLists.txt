xrun_add_room(
  SOURCES mpi_services.cpp name_table.cpp slot_table.cpp spawn_plan.cpp subset_fences.cpp
  USES launcher/plan)
