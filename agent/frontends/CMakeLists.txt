xrun_add_room(
  SOURCES byte_stream.cpp
  USES agent/binding)

add_subdirectory(mpi)
add_subdirectory(frameworks)
