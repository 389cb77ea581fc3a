xrun_add_room(
  SOURCES fence_state.cpp fenced_store.cpp immediate_store.cpp mpi_fences.cpp node_fences.cpp
    node_rendezvous.cpp rank_sessions.cpp report_filter.cpp store_cache.cpp store_server.cpp
  USES rendezvous/protocol)
# libxrun uses these, and must not get the agent's and the root's parts with them.
set_property(SOURCE fence_state.cpp fenced_store.cpp immediate_store.cpp
  PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
