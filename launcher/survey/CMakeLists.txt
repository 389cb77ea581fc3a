xrun_add_room(
  SOURCES survey.cpp
  USES launcher/job)
