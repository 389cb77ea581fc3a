xrun_add_room(
  SOURCES start/agent_processes.cpp gpu_grant.cpp host_variables.cpp schedulers.cpp
    hosts/folded_hosts.cpp hosts/host_entry.cpp hosts/host_index.cpp hosts/host_option.cpp
    hosts/host_tally.cpp hosts/hostfile.cpp hosts/hostlist.cpp hosts/line_reader.cpp hosts/names.cpp
    interface/scheduler.cpp lsf/lsf.cpp pbs/pbs.cpp route.cpp sge/sge.cpp
    sge/qrsh.cpp slurm/allocation.cpp slurm/ending.cpp slurm/srun.cpp ssh/config/config_file.cpp
    ssh/config/host_settings.cpp ssh/config/identities.cpp ssh/config/keywords.cpp
    ssh/config/known_hosts.cpp ssh/config/patterns.cpp ssh/config/public_key.cpp ssh/late_names.cpp
    ssh/libssh2_agent_process.cpp ssh/libssh2_library.cpp ssh/session.cpp ssh/ssh_agent_process.cpp
    ssh/ssh_program.cpp ssh/ssh_starter.cpp ssh/user_setup.cpp ssh/worker_pool.cpp
    start/agent_process.cpp start/child_watch.cpp start/spawned_agent_process.cpp
  USES common/gpu)
target_link_libraries(xrun_scheduler_adapters PRIVATE ssh2_headers crypto_headers)
foreach(folder hosts interface sge slurm ssh ssh/config start)
  xrun_offer_headers(xrun_scheduler_adapters ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
endforeach()
