add_subdirectory(pmix_server)

xrun_add_room(
  SOURCES caller.cpp inherited_variables.cpp mpi_front_end.cpp mpi_variables.cpp pmi1.cpp
    pmi1_spawn.cpp pmi2.cpp pmi_session.cpp pmi_world.cpp pmix_world.cpp
    subprocess_watch.cpp world.cpp
  USES agent/frontends agent/frontends/mpi/pmix_server common/containers)
