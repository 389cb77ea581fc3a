// The user's ssh set-up: config, known hosts and keys, each read once for all hosts.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "common/net/socket.hpp"
#include "scheduler_adapters/ssh/config/host_settings.hpp"
#include "scheduler_adapters/ssh/config/identities.hpp"
#include "scheduler_adapters/ssh/config/known_hosts.hpp"

namespace xrun::ssh {

// All that libssh2 needs to log in to one host.
struct LoginPlan {
  // Throws an Error unless OpenSSH would accept the key from that address without a word.
  void check_host_key(const PublicKey& key, const IpAddress& address) const;

  HostSettings settings;
  std::shared_ptr<const KnownHosts> known_hosts;
  std::vector<PublicKey> host_keys;
  std::vector<Identity> identities;
};

class UserSetup {
 public:
  UserSetup(const Environment& environment, const Overrides& overrides)
      : local_{.environment = environment, .overrides = overrides} {}

  // Blocks, and may be called from several threads. Throws an Error with the reason where it is
  // plain without connecting that the host is a matter for the ssh program.
  LoginPlan plan_for(const Host& host);

 private:
  void read_config();
  std::shared_ptr<const KnownHosts> known_hosts_in(const std::vector<std::string>& paths);
  std::vector<Identity> identities_for(const HostSettings& settings);

  std::mutex mutex_;
  LocalUser local_;
  std::vector<ConfigFile> config_;  // like local_, constant once read_config() has returned
  std::map<std::vector<std::string>, std::shared_ptr<const KnownHosts>> known_hosts_;
  std::map<std::string, std::optional<Identity>> identity_files_;
  std::map<std::string, std::vector<PublicKey>> agent_keys_;
};

}  // namespace xrun::ssh
