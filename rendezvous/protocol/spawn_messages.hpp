// Running the worlds that MPI_Comm_spawn makes. See docs/protocol.md.
#pragma once

#include <string>
#include <tuple>

#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// Between the root and one agent, a frame that concerns only a spawned world. To such a world the
// tree looks flat.
struct SpawnFrame {
  static constexpr MessageType type = MessageType::spawn_frame;
  AgentId agent{};
  int spawn = 0;
  Frame frame;

  static auto fields(auto& m) {
    return std::tie(m.agent, m.spawn, m.frame.type, m.frame.request, m.frame.body);
  }
};

// The first that an agent hears of a spawned world.
struct SpawnLaunch {
  static constexpr MessageType type = MessageType::spawn_launch;
  int node = 0;
  std::string job_id;
  Launch launch;

  static auto fields(auto& m) { return std::tie(m.node, m.job_id, m.launch); }
};

// While it holds, an agent whose ranks have all ended stays for those that may yet be spawned. An
// agent that is still there to be held says so with the same message.
struct Hold {
  static constexpr MessageType type = MessageType::hold;
  bool holds = false;
  int node = 0;  // in that answer

  static auto fields(auto& m) { return std::tie(m.holds, m.node); }
};

}  // namespace xrun
