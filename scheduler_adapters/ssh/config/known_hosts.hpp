// Reads known_hosts as OpenSSH does. libssh2's own reader knows no wildcards and ignores @revoked.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler_adapters/ssh/config/public_key.hpp"

namespace xrun::ssh {

class KnownHosts {
 public:
  // Skips malformed lines and authorities. Throws an Error for a revocation that it cannot apply.
  void add_file(std::string_view content);

  // Revoked keys included. `name` is in lower case, and is "[host]:port" for any port but 22.
  std::vector<PublicKey> keys_of(const std::string& name) const;

  // For any host at all, which is stricter than OpenSSH.
  bool is_revoked(const PublicKey& key) const { return revoked_blobs_.contains(key.blob); }

 private:
  struct Entry {
    bool is_for(const std::string& name) const;

    std::vector<std::string> patterns;  // empty when the name is hashed
    std::string salt;
    std::string hash;
    PublicKey key;
  };

  void add_entry(std::string_view names, PublicKey key);

  std::vector<Entry> entries_;
  std::map<std::string, std::set<size_t>> entries_by_name_;
  std::vector<size_t> entries_to_try_;  // hashed, or with wildcards
  std::set<std::string> revoked_blobs_;
};

}  // namespace xrun::ssh
