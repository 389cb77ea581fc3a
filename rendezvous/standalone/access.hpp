// What a rank needs to reach xrun-rendezvous: its address and its key.
#pragma once

#include <vector>

#include "common/net/resolver.hpp"
#include "common/os/environment.hpp"

namespace xrun::standalone {

inline constexpr const char* server_variable = "XRUN_OPT_RENDEZVOUS";
inline constexpr const char* key_file_variable = "XRUN_OPT_RENDEZVOUS_KEY_FILE";
inline constexpr const char* rank_variable = "XRUN_OPT_RENDEZVOUS_RANK";

bool is_named(const Environment& environment);

// What the user must correct is thrown as std::invalid_argument.
struct Endpoint {
  // "host:port" or "[IPv6]:port". Only a listener may leave out the host, or have port 0.
  static Endpoint parse(std::string_view text, bool is_for_listening);

  std::string host;
  int port = 0;
};

// IPv4 first. May block for long.
Resolution resolve(const std::string& host);

// Has the kernel close the connection within a minute if the other host dies silently, which frees
// the ranks that it held.
void keep_alive(int socket);

// Nothing if the file does not exist.
std::optional<std::string> read_key(const std::string& path);
std::string read_or_make_key(const std::string& path);

// Shows that `role` knows the key, to whoever chose one of the nonces.
std::string prove_key(const std::string& key, std::string_view role,
                      const std::string& servers_nonce, const std::string& ranks_nonce);

}  // namespace xrun::standalone
