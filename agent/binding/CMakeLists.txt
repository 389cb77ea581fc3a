xrun_add_room(
  SOURCES cpu_binding.cpp gpu_binding.cpp gpus.cpp nvml.cpp rank_binding.cpp thread_shares.cpp
    topology.cpp
  USES agent/process scheduler_adapters)
target_link_libraries(xrun_agent_binding PRIVATE hwloc_headers)
