#include "scheduler_adapters/ssh/libssh2_library.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/os/lazy_library.hpp"
#include "common/text/text.hpp"

namespace xrun::ssh {
namespace {

// libssh2 1.10 garbles a list that holds names it does not know, so they are left out here.
void prefer(LIBSSH2_SESSION* session, int method, std::vector<std::string> wanted) {
  const char** names = nullptr;
  const int count = XRUN_LAZY(ssh2, libssh2_session_supported_algs)(session, method, &names);
  if (count <= 0) fail("libssh2 does not list its algorithms");
  std::erase_if(wanted, [&](const std::string& name) {
    return std::find(names, names + count, name) == names + count;
  });
  XRUN_LAZY(ssh2, libssh2_free)(session, static_cast<void*>(names));
  if (XRUN_LAZY(ssh2, libssh2_session_method_pref)(session, method, join(wanted, ",").c_str()) !=
      0) {
    fail("this build of libssh2 lacks the algorithms needed");
  }
}

PublicKey key_of(const libssh2_agent_publickey* identity) {
  return {std::string(identity->blob, identity->blob + identity->blob_len)};
}

}  // namespace

void Libssh2Deleter::operator()(LIBSSH2_SESSION* session) const {
  XRUN_LAZY(ssh2, libssh2_session_free)(session);
}

void Libssh2Deleter::operator()(LIBSSH2_AGENT* agent) const {
  XRUN_LAZY(ssh2, libssh2_agent_free)(agent);
}

SessionHandle make_session() {
  static const bool initialised =
      XRUN_LAZY(ssh2, libssh2_init)(0) == 0;  // not safe to call from two threads
  SessionHandle session(
      initialised ? XRUN_LAZY(ssh2, libssh2_session_init_ex)(nullptr, nullptr, nullptr, nullptr)
                  : nullptr);
  if (!session) fail("cannot initialise libssh2");
  XRUN_LAZY(ssh2, libssh2_session_set_blocking)(session.get(), 0);
  return session;
}

bool has_rsa_sha2() { return XRUN_LAZY(ssh2, libssh2_version)(0x010b00) != nullptr; }

std::vector<std::string> host_key_algorithms(const std::vector<PublicKey>& keys) {
  const auto has = [&](std::string_view type) {
    return std::ranges::any_of(keys, [&](const PublicKey& key) { return key.type() == type; });
  };
  std::vector<std::string> algorithms;
  for (const char* type :
       {"ssh-ed25519", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521"}) {
    if (has(type)) algorithms.emplace_back(type);
  }
  if (has("ssh-rsa") && has_rsa_sha2()) {
    algorithms.insert(algorithms.end(), {"rsa-sha2-512", "rsa-sha2-256"});
  }
  return algorithms;
}

void limit_algorithms(LIBSSH2_SESSION* session, const std::vector<std::string>& host_key) {
  prefer(session, LIBSSH2_METHOD_HOSTKEY, host_key);
  prefer(session, LIBSSH2_METHOD_KEX,
         {"curve25519-sha256", "curve25519-sha256@libssh.org", "ecdh-sha2-nistp256",
          "ecdh-sha2-nistp384", "ecdh-sha2-nistp521",
          // Not key exchanges: they announce RSA-SHA2 and the defence against Terrapin.
          "ext-info-c", "kex-strict-c-v00@openssh.com"});
  for (const int direction : {LIBSSH2_METHOD_CRYPT_CS, LIBSSH2_METHOD_CRYPT_SC}) {
    prefer(session, direction, {"aes128-ctr", "aes192-ctr", "aes256-ctr"});
  }
  for (const int direction : {LIBSSH2_METHOD_MAC_CS, LIBSSH2_METHOD_MAC_SC}) {
    prefer(session, direction, {"hmac-sha2-256", "hmac-sha2-512"});
  }
#ifdef LIBSSH2_METHOD_SIGN_ALGO
  XRUN_LAZY(ssh2, libssh2_session_method_pref)
  (session, LIBSSH2_METHOD_SIGN_ALGO, "rsa-sha2-512,rsa-sha2-256");
#endif
}

KeyAgent::KeyAgent(LIBSSH2_SESSION* session, const std::string& socket_path)
    : agent_(XRUN_LAZY(ssh2, libssh2_agent_init)(session)) {
  if (!agent_) return;
  XRUN_LAZY(ssh2, libssh2_agent_set_identity_path)(agent_.get(), socket_path.c_str());
  if (XRUN_LAZY(ssh2, libssh2_agent_connect)(agent_.get()) != 0) return;
  if (XRUN_LAZY(ssh2, libssh2_agent_list_identities)(agent_.get()) != 0) return;
  libssh2_agent_publickey* identity = nullptr;
  while (XRUN_LAZY(ssh2, libssh2_agent_get_identity)(agent_.get(), &identity, identity) == 0) {
    identities_.push_back(identity);
  }
}

std::vector<PublicKey> KeyAgent::keys() const {
  std::vector<PublicKey> keys(identities_.size());
  std::ranges::transform(identities_, keys.begin(), key_of);
  return keys;
}

int KeyAgent::log_in(const std::string& user, const PublicKey& key) {
  const auto identity = std::ranges::find(identities_, key, key_of);
  if (identity == identities_.end()) fail("ssh-agent no longer offers its key");
  return XRUN_LAZY(ssh2, libssh2_agent_userauth)(agent_.get(), user.c_str(), *identity);
}

}  // namespace xrun::ssh
