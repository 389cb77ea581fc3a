xrun_add_room(
  SOURCES mailbox.cpp peer_group.cpp peer_info.cpp peer_rendezvous.cpp peers.cpp requests.cpp
  USES rendezvous/client rendezvous/net rendezvous/store)
target_link_libraries(xrun_rendezvous_peer PRIVATE ${CMAKE_DL_LIBS})
