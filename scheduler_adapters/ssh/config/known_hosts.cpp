#include "scheduler_adapters/ssh/config/known_hosts.hpp"

#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "common/error.hpp"
#include "common/os/lazy_library.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/ssh/config/patterns.hpp"

namespace xrun::ssh {
namespace {

// Empty where the system forbids SHA-1.
std::string hash_of_name(const std::string& name, const std::string& salt) {
  unsigned char hash[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  if (XRUN_LAZY(crypto, HMAC)(XRUN_LAZY(crypto, EVP_sha1)(), salt.data(),
                              static_cast<int>(salt.size()),
                              reinterpret_cast<const unsigned char*>(name.data()), name.size(),
                              hash, &size) == nullptr) {
    return {};
  }
  return {hash, hash + size};
}

}  // namespace

void KnownHosts::add_file(std::string_view content) {
  for (const std::string_view line : split(content, '\n')) {
    const std::vector<std::string_view> words = split_words(line);
    if (words.empty() || words[0].starts_with('#')) continue;
    if (words[0] == "@revoked") {
      auto key = words.size() >= 4 ? PublicKey::parse(words[2], words[3]) : std::nullopt;
      // To OpenSSH, revoking a certificate also revokes the key inside it.
      if (!key || key->is_certificate()) fail("{} in known_hosts is not supported", quote(line));
      revoked_blobs_.insert(std::move(key->blob));
    } else if (!words[0].starts_with('@') && words.size() >= 3) {
      if (auto key = PublicKey::parse(words[1], words[2])) add_entry(words[0], std::move(*key));
    }
  }
}

void KnownHosts::add_entry(std::string_view names, PublicKey key) {
  Entry entry{.key = std::move(key)};
  if (names.starts_with('|')) {
    const std::vector<std::string_view> fields = split(names, '|');  // |1|salt|hash
    if (fields.size() != 4 || fields[1] != "1") return;
    entry.salt = decode_base64(fields[2]).value_or("");
    entry.hash = decode_base64(fields[3]).value_or("");
    if (entry.salt.size() != SHA_DIGEST_LENGTH || entry.hash.size() != SHA_DIGEST_LENGTH) return;
  } else {
    for (const std::string_view name : split(names, ',')) entry.patterns.push_back(to_lower(name));
  }
  // Each host of a job is looked up, and the file may list them all.
  if (names.find_first_of("|*?!") == std::string_view::npos) {
    for (const std::string& name : entry.patterns) entries_by_name_[name].insert(entries_.size());
  } else {
    entries_to_try_.push_back(entries_.size());
  }
  entries_.push_back(std::move(entry));
}

bool KnownHosts::Entry::is_for(const std::string& name) const {
  return patterns.empty() ? hash_of_name(name, salt) == hash : matches_pattern_list(name, patterns);
}

std::vector<PublicKey> KnownHosts::keys_of(const std::string& name) const {
  const auto named = entries_by_name_.find(name);
  std::set<size_t> found = named == entries_by_name_.end() ? std::set<size_t>() : named->second;
  for (const size_t index : entries_to_try_) {
    if (entries_[index].is_for(name)) found.insert(index);
  }
  std::vector<PublicKey> keys;
  keys.reserve(found.size());
  for (const size_t index : found) keys.push_back(entries_[index].key);
  return keys;
}

}  // namespace xrun::ssh
