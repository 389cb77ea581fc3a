target_sources(xrun_scheduler_adapters PRIVATE
  config_file.cpp
  host_settings.cpp
  identities.cpp
  keywords.cpp
  known_hosts.cpp
  late_names.cpp
  libssh2_carrier.cpp
  libssh2_library.cpp
  patterns.cpp
  program_carrier.cpp
  public_key.cpp
  session.cpp
  ssh_program.cpp
  ssh_starter.cpp
  user_setup.cpp
  worker_pool.cpp)
target_link_libraries(xrun_scheduler_adapters PRIVATE ssh2_headers crypto_headers)
