// What MPI's ranks ask of the root, whichever protocol they speak. See docs/protocol.md.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// Who is to get the reply. It is the first field of each of these messages.
struct MpiCaller {
  int spawn = 0;
  int node = 0;
  int turn = 0;  // how many MPI programs the node's ranks had run before
  int rank = 0;
  int id = 0;

  static auto fields(auto& m) { return std::tie(m.spawn, m.node, m.turn, m.rank, m.id); }
};

struct SpawnRequest {
  static constexpr MessageType type = MessageType::spawn_request;

  struct Command {
    int ranks = 0;
    std::vector<std::string> argv;
    Environment variables;
    Entries info;  // by MPI's names for the keys

    static auto fields(auto& m) { return std::tie(m.ranks, m.argv, m.variables, m.info); }
  };

  MpiCaller caller;
  std::vector<Command> commands;
  Entries for_children;   // of PMI's store
  std::string interface;  // that Open MPI was told to use

  static auto fields(auto& m) {
    return std::tie(m.caller, m.commands, m.for_children, m.interface);
  }
};

struct NameRequest {
  static constexpr MessageType type = MessageType::name_request;
  enum class Operation : uint8_t {
    publish,
    publish_for_one,  // the first lookup takes it away
    look_up,
    await,  // a lookup that waits for the name
    unpublish,
  };

  MpiCaller caller;
  Operation operation{};
  std::string name;
  std::string value;
  Duration timeout{};  // of a wait; 0 is none

  static auto fields(auto& m) {
    return std::tie(m.caller, m.operation, m.name, m.value, m.timeout);
  }
};

// All of one world's members on one node have arrived at a fence of any set of ranks.
struct SubsetFence {
  static constexpr MessageType type = MessageType::subset_fence;
  static constexpr int all_ranks = -1;

  MpiCaller caller;
  std::string tag;  // tells apart the fences of the same members
  std::vector<RankId> members;
  std::string data;

  static auto fields(auto& m) { return std::tie(m.caller, m.tag, m.members, m.data); }
};

// Asks a rank's PMIx server for data that no fence has brought. That server sends the reply.
struct ModexRequest {
  static constexpr MessageType type = MessageType::modex_request;
  MpiCaller caller;
  RankId owner;

  static auto fields(auto& m) { return std::tie(m.caller, m.owner); }
};

// What PMIx needs to know of a world.
struct WorldLayout {
  int spawn = 0;
  std::vector<std::string> hosts;
  std::vector<RankMap::Block> rank_map;
  std::vector<Program> programs;

  static auto fields(auto& m) { return std::tie(m.spawn, m.hosts, m.rank_map, m.programs); }
};

WorldLayout layout_of(const Launch& launch);

struct MpiReply {
  static constexpr MessageType type = MessageType::mpi_reply;
  enum class Outcome : uint8_t { done, failed, not_found, exists, timed_out };

  MpiCaller caller;
  Outcome outcome = Outcome::done;
  std::string data;                 // a name's value, or that of a fence's nodes joined
  RankId source;                    // who published the name; or the new world
  uint32_t context_id = 0;          // no other fence has the same
  std::vector<WorldLayout> worlds;  // the others that the reply concerns

  static auto fields(auto& m) {
    return std::tie(m.caller, m.outcome, m.data, m.source, m.context_id, m.worlds);
  }
};

}  // namespace xrun
