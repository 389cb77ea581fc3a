xrun_add_room(
  SOURCES batcher.cpp child_links.cpp registrant.cpp tree_node.cpp
  USES rendezvous/net rendezvous/status)
