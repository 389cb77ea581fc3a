target_sources(xrun_scheduler_adapters PRIVATE
  ssh_program.cpp
  ssh_starter.cpp)
target_link_libraries(xrun_scheduler_adapters PRIVATE PkgConfig::libssh2 OpenSSL::Crypto)
