xrun_add_room(
  SOURCES acceptor.cpp address_choice.cpp dialer.cpp hmac.cpp link.cpp listener.cpp
    openssl_start.cpp send_queue.cpp signed_call.cpp signed_message.cpp tls.cpp
  USES rendezvous/protocol)
target_link_libraries(xrun_rendezvous_net PRIVATE crypto_headers ssl_headers)
# libxrun uses these, and must not get the event loop with them.
set_property(SOURCE address_choice.cpp hmac.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
