xrun_add_room(
  SOURCES call.cpp frame.cpp framework_setup.cpp job_messages.cpp mpi_messages.cpp ticket.cpp
    tree_shape.cpp wait_report.cpp
  USES common/cpu common/gpu)
