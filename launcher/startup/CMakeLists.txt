xrun_add_room(
  SOURCES failed_calls.cpp forming_tree.cpp members.cpp node_setup.cpp startup.cpp wireup.cpp
  USES launcher/plan rendezvous/tree)
