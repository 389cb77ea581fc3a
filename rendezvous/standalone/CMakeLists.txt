xrun_add_room(
  SOURCES access.cpp join.cpp rank_assigner.cpp server.cpp server_session.cpp
  USES rendezvous/peer)
# The launcher reads key files with this, and must not get the rest with it.
set_property(SOURCE access.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(xrun-rendezvous main.cpp)
target_link_libraries(xrun-rendezvous PRIVATE xrun_rendezvous_standalone CLI11::CLI11 quick_start)
