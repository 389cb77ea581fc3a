#include "scheduler_adapters/ssh/config/identities.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "common/error.hpp"
#include "common/os/fd.hpp"
#include "common/text/text.hpp"

namespace xrun::ssh {
namespace {

constexpr size_t largest_key_file = 1 << 20;

std::optional<PublicKey> parse_public_key_file(std::string_view text) {
  const std::vector<std::string_view> words = split_words(text);
  return words.size() >= 2 ? PublicKey::parse(words[0], words[1]) : std::nullopt;
}

struct PrivateKeyFacts {
  std::string type;
  std::optional<PublicKey> public_key;
  bool encrypted = false;
};

// OpenSSH's own format keeps the cipher's name and the public key in the clear.
PrivateKeyFacts inspect_openssh_key(std::string_view text) {
  std::string base64;
  for (const std::string_view line : split(text, '\n')) {
    if (!line.starts_with("-----")) base64 += trim(line);
  }
  const std::string bytes = decode_base64(base64).value_or("");
  constexpr std::string_view magic("openssh-key-v1\0", 15);
  if (!bytes.starts_with(magic)) return {};
  std::string_view rest = std::string_view(bytes).substr(magic.size());
  const auto cipher = take_wire_string(rest);
  take_wire_string(rest);                                // the key derivation
  take_wire_string(rest);                                // its options
  rest.remove_prefix(std::min<size_t>(4, rest.size()));  // the number of keys
  const auto blob = take_wire_string(rest);
  if (!blob) return {};
  const PublicKey key{std::string(*blob)};
  return {std::string(key.type()), key, cipher != "none"};
}

PrivateKeyFacts inspect_private_key(std::string_view text) {
  if (text.starts_with("-----BEGIN OPENSSH PRIVATE KEY")) return inspect_openssh_key(text);
  const bool encrypted = text.find("ENCRYPTED") != std::string_view::npos;
  if (text.starts_with("-----BEGIN RSA PRIVATE KEY")) return {"ssh-rsa", {}, encrypted};
  return {.encrypted = encrypted};
}

bool is_open_to_others(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) != 0 ||
         (status.st_uid == getuid() && (status.st_mode & (S_IRWXG | S_IRWXO)) != 0);
}

bool can_sign_with(std::string_view type, bool can_sign_with_rsa) {
  return type == "ssh-ed25519" || type == "ecdsa-sha2-nistp256" || type == "ecdsa-sha2-nistp384" ||
         type == "ecdsa-sha2-nistp521" || (type == "ssh-rsa" && can_sign_with_rsa);
}

// Keys both in the agent and configured, then the agent's others, then the remaining files.
std::vector<Identity> in_order_of_ssh(const std::vector<Identity>& files,
                                      const std::vector<PublicKey>& agent_keys,
                                      bool identities_only) {
  std::vector<Identity> ordered;
  std::vector<Identity> only_in_agent;
  for (const PublicKey& key : agent_keys) {
    const Identity identity{"a key in ssh-agent", std::string(key.type()), key, true};
    const bool configured =
        std::ranges::any_of(files, [&](const Identity& file) { return file.public_key == key; });
    (configured ? ordered : only_in_agent).push_back(identity);
  }
  if (!identities_only) ordered.insert(ordered.end(), only_in_agent.begin(), only_in_agent.end());
  for (const Identity& file : files) {
    const bool offered = std::ranges::any_of(ordered, [&](const Identity& earlier) {
      return file.public_key && earlier.public_key == file.public_key;
    });
    if (!offered && !file.private_key.empty()) ordered.push_back(file);
  }
  return ordered;
}

}  // namespace

std::optional<Identity> read_identity(const std::string& path) {
  if (access((path + "-cert.pub").c_str(), F_OK) == 0) {
    fail("the certificate {}-cert.pub is not supported", path);
  }
  const std::string text = read_file(path, largest_key_file).value_or("");
  // The path may name the public half of a key that is in the agent.
  std::optional<PublicKey> public_key = parse_public_key_file(text);
  const bool has_private_half = !public_key && !text.empty();
  if (!public_key) {
    public_key = parse_public_key_file(read_file(path + ".pub", largest_key_file).value_or(""));
  }
  if (!public_key && !has_private_half) return std::nullopt;
  if (public_key && public_key->is_certificate()) fail("the certificate {} is not supported", path);

  const PrivateKeyFacts facts = inspect_private_key(text);
  Identity identity{path, facts.type, facts.public_key ? facts.public_key : public_key};
  if (identity.public_key) identity.type = identity.public_key->type();
  if (has_private_half && !facts.encrypted && !is_open_to_others(path)) identity.private_key = text;
  if (facts.public_key) identity.public_line = facts.public_key->as_line();
  return identity;
}

std::vector<Identity> identities_to_offer(const std::vector<Identity>& files,
                                          const std::vector<PublicKey>& agent_keys,
                                          bool identities_only, bool can_sign_with_rsa) {
  std::vector<Identity> ordered = in_order_of_ssh(files, agent_keys, identities_only);
  if (ordered.empty()) {
    fail("there is no key to log in with (one that has a passphrase must be in ssh-agent)");
  }
  const auto beyond = std::ranges::find_if(ordered, [&](const Identity& identity) {
    return !can_sign_with(identity.type, can_sign_with_rsa);
  });
  if (beyond == ordered.begin()) {
    fail("{} has a type that is not supported ({})", beyond->name,
         beyond->type.empty() ? "unknown" : beyond->type);
  }
  ordered.erase(beyond, ordered.end());
  return ordered;
}

}  // namespace xrun::ssh
