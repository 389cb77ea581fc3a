xrun_add_room(
  SOURCES child_links.cpp ending_batcher.cpp
  USES rendezvous/net rendezvous/status)
