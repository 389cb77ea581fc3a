xrun_add_room(
  SOURCES members.cpp startup.cpp wireup.cpp
  USES launcher/plan rendezvous/net)
