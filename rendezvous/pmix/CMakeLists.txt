xrun_add_room(
  SOURCES join.cpp library.cpp plugins.cpp session.cpp
  USES rendezvous/peer)
target_link_libraries(xrun_rendezvous_pmix PRIVATE pmix_headers)
