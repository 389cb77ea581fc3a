// Links and hosts that have gone quiet. See docs/protocol.md.
#pragma once

#include "rendezvous/protocol/tree_shape.hpp"
#include "rendezvous/protocol/wire.hpp"

namespace xrun {

// Up, from the parent of an agent that has been silent for `after`.
struct ChildSilent {
  static constexpr MessageType type = MessageType::child_silent;
  static constexpr Duration after = 10s;
  AgentId agent{};

  static auto fields(auto& m) { return std::tie(m.agent); }
};

// Between a connection's end and the second look at a rank that seemed to be still there.
inline constexpr Duration time_to_finish_leaving = 500ms;

// How a rank learns the heartbeat timeout.
inline constexpr const char* heartbeat_variable = "XRUN_HEARTBEAT_TIMEOUT";

}  // namespace xrun
