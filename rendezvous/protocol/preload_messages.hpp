// --preload, between agents. See docs/protocol.md.
#pragma once

#include "rendezvous/protocol/wire.hpp"

namespace xrun {

// All that a program's fork server has learned. Node 0 sends it up, and the root broadcasts it for
// the agents that stand by.
struct LearnedModules {
  static constexpr MessageType type = MessageType::learned_modules;
  int program = 0;
  std::string modules;  // only fork servers look inside

  static auto fields(auto& m) { return std::tie(m.program, m.modules); }
};

}  // namespace xrun
