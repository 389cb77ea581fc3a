#include "rendezvous/net/signed_message.hpp"

#include "common/error.hpp"
#include "common/net/secret.hpp"
#include "common/os/random.hpp"
#include "rendezvous/net/hmac.hpp"
#include "rendezvous/protocol/wire.hpp"

namespace xrun {
namespace {

constexpr size_t signed_header_bytes = sizeof(SignedMessage::Kind) + sizeof(uint16_t);
constexpr size_t signed_overhead = SignedMessage::nonce_bytes + sizeof(MessageType) + hmac_bytes;

std::string signature_of(const JobKey& key, std::string_view bytes) {
  return hmac_sha256(key.secret(), to_bytes(key.job_id()).append(bytes));
}

}  // namespace

SignedMessage make_question(Frame frame) {
  return {SignedMessage::Kind::question, random_bytes(SignedMessage::nonce_bytes),
          std::move(frame)};
}

std::string sign(const JobKey& key, const SignedMessage& message) {
  const size_t length = signed_overhead + message.frame.body.size();
  if (length > UINT16_MAX) fail("a host has too many addresses to list; choose some with --nic");
  std::string bytes;
  WireWriter writer(bytes);
  writer.write(message.kind);
  writer.write(static_cast<uint16_t>(length));
  bytes += message.nonce;
  writer.write(message.frame.type);
  bytes += message.frame.body;
  return bytes += signature_of(key, bytes);
}

std::optional<SignedMessage> take_signed(const JobKey& key, SignedMessage::Kind kind,
                                         std::string& bytes) {
  const auto refuse = [] { throw ProtocolError("not of this job"); };
  if (!bytes.empty() && bytes.front() != static_cast<char>(kind)) refuse();
  if (bytes.size() < signed_header_bytes) return std::nullopt;
  const std::string_view all = bytes;
  const size_t length = from_bytes<uint16_t>(all.substr(sizeof kind, sizeof(uint16_t)));
  if (length < signed_overhead) refuse();
  if (all.size() < signed_header_bytes + length) return std::nullopt;

  std::string_view text = all.substr(0, signed_header_bytes + length - hmac_bytes);
  if (!is_same_secret(all.substr(text.size(), hmac_bytes), signature_of(key, text))) refuse();
  text.remove_prefix(signed_header_bytes);
  SignedMessage message{kind, std::string(text.substr(0, SignedMessage::nonce_bytes))};
  text.remove_prefix(SignedMessage::nonce_bytes);
  message.frame = {static_cast<MessageType>(text.front()), 0, std::string(text.substr(1))};
  bytes.erase(0, signed_header_bytes + length);
  return message;
}

}  // namespace xrun
