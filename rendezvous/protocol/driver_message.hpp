// Between a rank of xrun.run and the Python process that called it. See docs/protocol.md.
#pragma once

#include "rendezvous/protocol/wire.hpp"

namespace xrun {

// The agent fills in a request's sender, and the answer repeats it. Only Python reads the bytes.
struct DriverMessage {
  static constexpr MessageType type = MessageType::driver_message;
  int attempt = 0;
  int node = 0;
  uint64_t connection = 0;
  std::string bytes;

  static auto fields(auto& m) { return std::tie(m.attempt, m.node, m.connection, m.bytes); }
};

}  // namespace xrun
