xrun_add_room(
  SOURCES flag_names.cpp flag_values.cpp own_options.cpp
  USES launcher/plan)
