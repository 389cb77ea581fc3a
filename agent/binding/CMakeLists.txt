target_sources(xrun_agent PRIVATE
  cpu_binding.cpp gpu_binding.cpp gpus.cpp nvml.cpp rank_binding.cpp thread_shares.cpp topology.cpp)
