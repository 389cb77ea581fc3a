// Between an agent and its PMIx server, and from one node's server to another's.
#pragma once

#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// Where a rank is bound. Both are empty if it is not.
struct PmixBinding {
  std::string cpus;
  std::string locality;

  static auto fields(auto& m) { return std::tie(m.cpus, m.locality); }
};

// The server's first message from the agent.
struct PmixJob {
  static constexpr MessageType type = MessageType::pmix_job;
  std::string world_name;
  std::vector<std::string> hosts;
  std::vector<RankMap::Block> rank_map;
  std::vector<Program> programs;
  int node = 0;
  bool apart = false;  // the node's ranks cannot share memory
  std::optional<std::string> library;
  std::string temporary_folder;
  std::vector<PmixBinding> bindings;  // of each local rank, or none

  static auto fields(auto& m) {
    return std::tie(m.world_name, m.hosts, m.rank_map, m.programs, m.node, m.apart, m.library,
                    m.temporary_folder, m.bindings);
  }
};

struct PmixEvent {
  static constexpr MessageType type = MessageType::pmix_event;
  enum class Kind : uint8_t {
    listening,  // the number is the port
    aborted,    // the number is the code
    asked_to_spawn,
    finalized,
    logged,  // Open MPI 5 prints its errors so
    // From the agent. The server repeats it after all else that it has to tell of the rank.
    disconnected,
  };
  Kind kind{};
  int rank = 0;
  int number = 0;
  std::string text;

  static auto fields(auto& m) { return std::tie(m.kind, m.rank, m.number, m.text); }
};

// From the server, its node's data; in answer, that of all nodes.
struct PmixFence {
  static constexpr MessageType type = MessageType::pmix_fence;
  std::string data;

  static auto fields(auto& m) { return std::tie(m.data); }
};

// Asks a rank's node for data that no fence has brought. The answer is the same with a result.
struct DirectModex {
  static constexpr MessageType type = MessageType::direct_modex;
  int world = 0;
  int asking_node = 0;
  int id = 0;
  int rank = 0;
  bool answered = false;
  std::optional<std::string> data;

  static auto fields(auto& m) {
    return std::tie(m.world, m.asking_node, m.id, m.rank, m.answered, m.data);
  }
};

}  // namespace xrun
