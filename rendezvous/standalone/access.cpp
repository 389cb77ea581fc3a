#include "rendezvous/standalone/access.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "common/error.hpp"
#include "common/net/socket.hpp"
#include "common/os/random.hpp"
#include "common/text/text.hpp"
#include "rendezvous/net/hmac.hpp"

namespace xrun::standalone {
namespace {

constexpr size_t shortest_key = 16;
constexpr size_t longest_key_file = 4096;

// It appears whole or not at all, since ranks may be waiting for it, and never replaces another.
void make_key_file(const std::string& path) {
  const std::string draft = fmt::format("{}.{}", path, random_hex(8));
  Fd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  int error = file ? write_all(file.get(), random_hex(64) + "\n") : errno;
  if (error == 0 && close(file.release()) != 0) error = errno;
  if (error == 0 && link(draft.c_str(), path.c_str()) != 0 && errno != EEXIST &&
      rename(draft.c_str(), path.c_str()) != 0) {  // for file systems without hard links
    error = errno;
  }
  unlink(draft.c_str());
  if (error == 0) return;
  throw std::invalid_argument(
      fmt::format("cannot make the key file {}: {}", quote(path), errno_text(error)));
}

}  // namespace

bool is_named(const Environment& environment) {
  return !trim(lookup(environment, server_variable).value_or("")).empty();
}

Endpoint Endpoint::parse(std::string_view text, bool is_for_listening) {
  const std::string_view bare = trim(text);
  const size_t colon = bare.rfind(':');
  std::string_view host = bare.substr(0, colon);
  const bool has_brackets = host.starts_with('[') && host.ends_with(']');
  if (has_brackets) host = host.substr(1, host.size() - 2);
  const std::optional<int> port =
      colon == std::string_view::npos
          ? std::nullopt
          : parse_int(bare.substr(colon + 1), is_for_listening ? 0 : 1, UINT16_MAX);
  const bool is_host = has_brackets ? IpAddress::parse(host).has_value()
                                    : host.find_first_of(":/[] \t\n") == std::string_view::npos &&
                                          host.size() < 256 && (is_for_listening || !host.empty());
  if (port && is_host) return {std::string(host), *port};
  throw std::invalid_argument(
      fmt::format("{} is not an address such as node1:29400{} or [fd00::1]:29400", quote(text),
                  is_for_listening ? ", :29400" : ""));
}

Resolution resolve(const std::string& host) {
  Resolution result = look_up_host(host);
  std::ranges::stable_partition(result.addresses, &IpAddress::is_v4);
  return result;
}

void keep_alive(int socket) { set_keepalive(socket, 20s, 5s, 8); }

std::optional<std::string> read_key(const std::string& path) {
  if (path.empty()) throw std::invalid_argument("the key file's name is empty");
  const std::optional<std::string> content = read_file(path, longest_key_file);
  if (!content && errno == ENOENT) return std::nullopt;
  if (!content) {
    const std::string cause =
        errno == EFBIG ? fmt::format("it has over {} bytes", longest_key_file) : errno_text(errno);
    throw std::invalid_argument(fmt::format("cannot read the key file {}: {}", quote(path), cause));
  }
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  std::string_view key = *content;
  if (key.starts_with(byte_order_mark)) key.remove_prefix(byte_order_mark.size());
  key = trim(key);
  if (key.size() >= shortest_key) return std::string(key);
  throw std::invalid_argument(fmt::format("the key in {} has {}, and needs at least {}",
                                          quote(path), count_of(std::ssize(key), "byte"),
                                          shortest_key));
}

std::string read_or_make_key(const std::string& path) {
  if (std::optional<std::string> key = read_key(path)) return *key;
  make_key_file(path);
  if (std::optional<std::string> key = read_key(path)) return *key;
  throw std::invalid_argument(fmt::format("the key file {} is a link to nothing", quote(path)));
}

std::string prove_key(const std::string& key, std::string_view role,
                      const std::string& servers_nonce, const std::string& ranks_nonce) {
  return hmac_sha256(key, std::string(role) + servers_nonce + ranks_nonce);
}

}  // namespace xrun::standalone
