// The job-wide store at the root, which needs no fence. See docs/protocol.md.
#pragma once

#include "rendezvous/protocol/wire.hpp"

namespace xrun {

inline constexpr size_t max_shared_key_bytes = 1024;
inline constexpr size_t max_shared_value_bytes = size_t{1} << 20;

struct SharedPut {
  static constexpr MessageType type = MessageType::shared_put;
  int node = 0;
  int attempt = 0;
  std::string key;
  std::string value;

  static auto fields(auto& m) { return std::tie(m.node, m.attempt, m.key, m.value); }
};

template <MessageType Type>
struct SharedKeyMessage {
  static constexpr MessageType type = Type;
  int node = 0;
  int attempt = 0;
  std::string key;

  static auto fields(auto& m) { return std::tie(m.node, m.attempt, m.key); }
};
using SharedGet = SharedKeyMessage<MessageType::shared_get>;
// Going up it removes the key. Going down it removes a node's copy, and has no reply.
using SharedErase = SharedKeyMessage<MessageType::shared_erase>;

// The reply to every request.
struct SharedValue {
  static constexpr MessageType type = MessageType::shared_value;
  int attempt = 0;
  std::optional<std::string> value;  // only for a get
  bool may_keep = false;             // the root will say when this answer stops being true
  bool refused = false;              // a put for which there was no room

  static auto fields(auto& m) { return std::tie(m.attempt, m.value, m.may_keep, m.refused); }
};

}  // namespace xrun
