#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace xrun::ssh {

struct PublicKey {
  std::string blob;  // as on the wire

  // From the two words that key files hold. Nothing when they are damaged or disagree.
  static std::optional<PublicKey> parse(std::string_view type, std::string_view base64);

  // "ssh-ed25519", "ssh-rsa" ...
  std::string_view type() const;
  // The two words that parse() takes.
  std::string as_line() const;
  bool is_certificate() const { return type().ends_with("-cert-v01@openssh.com"); }

  bool operator==(const PublicKey&) const = default;
};

std::optional<std::string> decode_base64(std::string_view text);

// Removes a string of the SSH wire format from the front: a 32-bit length, then the bytes.
std::optional<std::string_view> take_wire_string(std::string_view& bytes);

}  // namespace xrun::ssh
