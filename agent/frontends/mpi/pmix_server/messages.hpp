// Between an agent and its PMIx server.
#pragma once

#include "rendezvous/protocol/mpi_messages.hpp"

namespace xrun {

// The namespace of the job's first world.
std::string job_name(const Launch& launch);
std::string namespace_of(const std::string& job_name, int spawn);
// Nothing for a namespace of another job.
std::optional<int> spawn_named(const std::string& job_name, std::string_view name);

// Where a rank is bound. Both are empty if it is not.
struct PmixBinding {
  std::string cpus;
  std::string locality;

  static auto fields(auto& m) { return std::tie(m.cpus, m.locality); }
};

// The server's first message from the agent.
struct PmixJob {
  static constexpr MessageType type = MessageType::pmix_job;
  std::string name;
  WorldLayout world;
  MpiCaller caller;  // for its requests to the root
  int universe_size = 0;
  std::vector<int> slots;  // of each local rank
  int client_version = 0;  // the major one of the ranks' libpmix
  bool apart = false;      // the node's ranks cannot share memory
  std::optional<std::string> library;
  std::string temporary_folder;
  std::vector<PmixBinding> bindings;  // of each local rank, or none

  static auto fields(auto& m) {
    return std::tie(m.name, m.world, m.caller, m.universe_size, m.slots, m.client_version, m.apart,
                    m.library, m.temporary_folder, m.bindings);
  }
};

struct PmixEvent {
  static constexpr MessageType type = MessageType::pmix_event;
  enum class Kind : uint8_t {
    listening,  // the number is the port
    aborted,    // the number is the code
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

}  // namespace xrun
