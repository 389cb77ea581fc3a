xrun_add_room(
  SOURCES countdown.cpp requeue.cpp time_limit.cpp
  USES launcher/plan)
