xrun_add_room(
  SOURCES job_data.cpp library.cpp messages.cpp requests.cpp server.cpp translation.cpp
  USES agent/inspection rendezvous/pmix)
target_link_libraries(xrun_agent_frontends_mpi_pmix_server PRIVATE pmix_headers)
