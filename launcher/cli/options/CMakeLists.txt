xrun_add_room(
  SOURCES flag_names.cpp own_options.cpp
  USES launcher/plan)
