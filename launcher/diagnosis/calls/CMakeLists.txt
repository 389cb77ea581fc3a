xrun_add_room(
  SOURCES deadlocks.cpp departures.cpp mismatches.cpp stalls.cpp standstills.cpp stragglers.cpp
    wait_graph.cpp
  USES launcher/plan rendezvous/status)
