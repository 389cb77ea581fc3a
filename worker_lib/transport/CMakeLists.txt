xrun_add_room(
  SOURCES bootstrap.cpp memory_handover.cpp network.cpp node_exchange.cpp schedule.cpp
  USES worker_lib/core)
