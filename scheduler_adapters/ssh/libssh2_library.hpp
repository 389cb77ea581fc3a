// Owning handles for libssh2, and what the installed version of it can safely do.
#pragma once

#include <libssh2.h>

#include <memory>
#include <string>
#include <vector>

#include "scheduler_adapters/ssh/config/public_key.hpp"

namespace xrun::ssh {

struct Libssh2Deleter {
  void operator()(LIBSSH2_SESSION* session) const;
  void operator()(LIBSSH2_AGENT* agent) const;
};
using SessionHandle = std::unique_ptr<LIBSSH2_SESSION, Libssh2Deleter>;

// Non-blocking, and not yet connected.
SessionHandle make_session();

// Before 1.11, libssh2 knows RSA only with SHA-1, which OpenSSH refuses.
bool has_rsa_sha2();

// The algorithms that prove one of these keys, in OpenSSH's order. Perhaps none.
std::vector<std::string> host_key_algorithms(const std::vector<PublicKey>& keys);

// Replaces libssh2's lists, which hold algorithms that OpenSSH has retired.
void limit_algorithms(LIBSSH2_SESSION* session, const std::vector<std::string>& host_key);

// A connection to ssh-agent. Its calls block. One that cannot be reached has no keys.
class KeyAgent {
 public:
  KeyAgent(LIBSSH2_SESSION* session, const std::string& socket_path);

  std::vector<PublicKey> keys() const;
  // One try at logging the session in. Returns libssh2's result.
  int log_in(const std::string& user, const PublicKey& key);

 private:
  std::unique_ptr<LIBSSH2_AGENT, Libssh2Deleter> agent_;
  std::vector<libssh2_agent_publickey*> identities_;
};

}  // namespace xrun::ssh
