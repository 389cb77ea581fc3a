xrun_add_room(
  SOURCES acceptor.cpp address_choice.cpp dialer.cpp link.cpp listener.cpp
    send_queue.cpp tls.cpp
  USES rendezvous/protocol)
target_link_libraries(xrun_rendezvous_net PRIVATE ssl_headers)
# libxrun uses this, and must not get the event loop with it.
set_property(SOURCE address_choice.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
