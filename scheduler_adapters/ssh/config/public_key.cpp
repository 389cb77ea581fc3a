#include "scheduler_adapters/ssh/config/public_key.hpp"

#include <openssl/evp.h>

#include <algorithm>

#include "common/os/lazy_library.hpp"

namespace xrun::ssh {

std::optional<PublicKey> PublicKey::parse(std::string_view type, std::string_view base64) {
  std::optional<std::string> blob = decode_base64(base64);
  if (!blob) return std::nullopt;
  PublicKey key{std::move(*blob)};
  if (key.type() != type) return std::nullopt;
  return key;
}

std::string_view PublicKey::type() const {
  std::string_view rest = blob;
  return take_wire_string(rest).value_or("");
}

std::string PublicKey::as_line() const {
  std::string base64((blob.size() + 2) / 3 * 4, '\0');
  XRUN_LAZY(crypto, EVP_EncodeBlock)
  (reinterpret_cast<unsigned char*>(base64.data()),
   reinterpret_cast<const unsigned char*>(blob.data()), static_cast<int>(blob.size()));
  return std::string(type()) + " " + base64;
}

std::optional<std::string> decode_base64(std::string_view text) {
  const size_t padding = text.size() - std::min(text.find('='), text.size());
  if (text.size() % 4 != 0 || padding > 2 || (padding > 0 && text.back() != '=')) {
    return std::nullopt;
  }
  std::string bytes(text.size() / 4 * 3, '\0');
  const int size = XRUN_LAZY(crypto, EVP_DecodeBlock)(
      reinterpret_cast<unsigned char*>(bytes.data()),
      reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
  if (size != std::ssize(bytes)) return std::nullopt;
  bytes.resize(bytes.size() - padding);
  return bytes;
}

std::optional<std::string_view> take_wire_string(std::string_view& bytes) {
  constexpr size_t header = 4;
  if (bytes.size() < header) return std::nullopt;
  size_t size = 0;
  for (const char byte : bytes.substr(0, header)) size = size << 8 | static_cast<uint8_t>(byte);
  if (size > bytes.size() - header) return std::nullopt;
  const std::string_view taken = bytes.substr(header, size);
  bytes.remove_prefix(header + size);
  return taken;
}

}  // namespace xrun::ssh
