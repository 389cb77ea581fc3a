// What ssh_config says about one host: the part of `ssh -G` that libssh2 can act on.
#pragma once

#include <sys/socket.h>

#include <chrono>
#include <string>
#include <vector>

#include "common/os/environment.hpp"
#include "scheduler_adapters/hosts/host.hpp"
#include "scheduler_adapters/ssh/config/config_file.hpp"
#include "scheduler_adapters/ssh/config/overrides.hpp"

namespace xrun::ssh {

struct LocalUser {
  std::string name;
  std::string home;
  Environment environment;
  Overrides overrides;
};

// Paths are expanded. Times of zero are turned off.
struct HostSettings {
  std::string host_name;
  int port = 22;
  int address_family = AF_UNSPEC;
  std::string user;

  std::string known_as;  // its name in known_hosts
  std::vector<std::string> known_hosts_files;
  bool check_host_ip = true;

  std::vector<std::string> identity_files;
  bool identities_only = false;
  std::string agent_socket;  // empty: none

  Environment sent_variables;
  std::chrono::seconds connect_timeout{0};
  std::chrono::seconds server_alive_interval{0};
  int server_alive_count = 3;
  bool tcp_keep_alive = true;
};

// Earlier files win. Throws an Error that names the line when something applies to the host that
// only the ssh program can honour.
HostSettings settings_for(const Host& host, const std::vector<ConfigFile>& files,
                          const LocalUser& local);

// "host", or "[host]:port" for any port but 22.
std::string known_hosts_name(const std::string& host, int port);

}  // namespace xrun::ssh
