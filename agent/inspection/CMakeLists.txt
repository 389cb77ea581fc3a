add_subdirectory(usage)

xrun_add_room(
  SOURCES activity_sampler.cpp inspector.cpp libxrun_meters.cpp
    logged_calls.cpp mpi_processes.cpp oom_kills.cpp output_tail.cpp python_stacks.cpp
    rank_processes.cpp stacks.cpp watched_calls.cpp watched_process.cpp
  USES agent/inspection/usage agent/process rendezvous/net rendezvous/status)
# sqrt and llrint are then instructions, and the agent does not load libm.
target_compile_options(xrun_agent_inspection PRIVATE -fno-math-errno)
