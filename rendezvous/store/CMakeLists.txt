xrun_add_room(
  SOURCES fence.cpp immediate_store.cpp node_store.cpp store_cache.cpp store_server.cpp
  USES rendezvous/protocol)
