xrun_add_room(
  SOURCES explanations.cpp fault_locator.cpp kill_tally.cpp status_collector.cpp
  USES launcher/plan)
