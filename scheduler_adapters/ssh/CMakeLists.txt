add_subdirectory(config)

xrun_add_room(
  SOURCES late_names.cpp libssh2_agent_process.cpp libssh2_library.cpp session.cpp
    ssh_agent_process.cpp ssh_program.cpp ssh_starter.cpp user_setup.cpp worker_pool.cpp
  USES scheduler_adapters/remote_shell scheduler_adapters/ssh/config)
target_link_libraries(xrun_scheduler_adapters_ssh PRIVATE ssh2_headers crypto_headers)
