// Questions and answers that prove the job's key without a handshake. Anybody can read them, so
// they hold no secret. See docs/protocol.md.
#pragma once

#include <optional>

#include "rendezvous/net/tls.hpp"

namespace xrun {

struct SignedMessage {
  // Its first byte on the wire, with which no TLS record begins.
  enum class Kind : char { question = '?', answer = '!' };
  static constexpr size_t nonce_bytes = 16;
  // No key can have signed this, so it tells a caller that it has reached another job.
  static constexpr std::string_view refusal{"!\0\0", 3};

  Kind kind{};
  std::string nonce;  // an answer repeats its question's
  Frame frame;
};

// With a new nonce.
SignedMessage make_question(Frame frame);

std::string sign(const JobKey& key, const SignedMessage& message);

// Takes the first message off `bytes`, if it is whole. Throws ProtocolError if it is of another
// kind or another job.
std::optional<SignedMessage> take_signed(const JobKey& key, SignedMessage::Kind kind,
                                         std::string& bytes);

}  // namespace xrun
