xrun_add_room(
  SOURCES agent_process.cpp agent_processes.cpp child_watch.cpp handed_variables.cpp
    local_starter.cpp parent_silence.cpp spawned_agent_process.cpp
  USES scheduler_adapters/hosts)
