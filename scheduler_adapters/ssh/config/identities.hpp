// The user's keys, and the order in which to offer them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scheduler_adapters/ssh/config/public_key.hpp"

namespace xrun::ssh {

struct Identity {
  std::string name;  // for messages
  std::string type;  // as PublicKey::type(); empty when it cannot be told
  std::optional<PublicKey> public_key;
  bool in_agent = false;
  // The file's text. Empty when ssh could not use it either, for want of a passphrase say.
  std::string private_key;
  // Its public half as a line of a .pub file, if that text holds it in the clear.
  std::string public_line;
};

// Blocks. Nothing when there is no such key. Throws an Error when the key has a certificate.
std::optional<Identity> read_identity(const std::string& path);

// The keys that ssh would offer, in its order, up to the first that libssh2 cannot sign with.
// Going past that one could log in with another key than ssh would, which the server may tie to
// another command. Throws an Error when that leaves none.
std::vector<Identity> identities_to_offer(const std::vector<Identity>& files,
                                          const std::vector<PublicKey>& agent_keys,
                                          bool identities_only, bool can_sign_with_rsa);

}  // namespace xrun::ssh
