target_sources(xrun_agent PRIVATE
  byte_stream.cpp
  inherited_variables.cpp
  mpi_front_end.cpp
  mpi_variables.cpp
  pmi1.cpp
  pmi1_world.cpp
  pmix_job_data.cpp
  pmix_server.cpp
  pmix_world.cpp
  rank_processes.cpp
  subprocess_watch.cpp
  world.cpp)
target_link_libraries(xrun_agent PRIVATE pmix_headers)
