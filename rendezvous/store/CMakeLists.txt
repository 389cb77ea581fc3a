xrun_add_room(
  SOURCES embedded_store.cpp fence.cpp node_store.cpp shared_store.cpp shared_store_client.cpp
  USES rendezvous/protocol)
