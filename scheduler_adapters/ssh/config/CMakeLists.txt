xrun_add_room(
  SOURCES config_file.cpp host_settings.cpp identities.cpp keywords.cpp known_hosts.cpp
    overrides.cpp patterns.cpp public_key.cpp
  USES scheduler_adapters/hosts)
target_link_libraries(xrun_scheduler_adapters_ssh_config PRIVATE crypto_headers)
