xrun_add_room(
  SOURCES message_queues.cpp messenger.cpp
  USES worker_lib/transport)
