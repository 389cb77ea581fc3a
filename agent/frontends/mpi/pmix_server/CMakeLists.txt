xrun_add_room(
  SOURCES job_data.cpp library.cpp server.cpp
  USES agent/inspection rendezvous/pmix)
target_link_libraries(xrun_agent_frontends_mpi_pmix_server PRIVATE pmix_headers)
