xrun_add_room(
  SOURCES followers.cpp odd_ranks.cpp rates.cpp view.cpp
  USES launcher/status)
