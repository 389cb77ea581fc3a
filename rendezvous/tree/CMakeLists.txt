xrun_add_room(
  SOURCES child_links.cpp
  USES rendezvous/net)
