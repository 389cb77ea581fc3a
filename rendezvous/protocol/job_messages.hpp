// Running ranks: along the tree, once it stands. See docs/protocol.md.
#pragma once

#include <algorithm>

#include "common/cpu/cpu_placement.hpp"
#include "common/os/environment.hpp"
#include "common/os/process.hpp"
#include "common/os/random.hpp"
#include "rendezvous/protocol/framework_setup.hpp"
#include "rendezvous/protocol/link_end.hpp"
#include "rendezvous/protocol/store_messages.hpp"
#include "rendezvous/protocol/stream_setup.hpp"
#include "rendezvous/protocol/tree_shape.hpp"

namespace xrun {

enum class GpuBinding : uint8_t { shared, isolate, none };
enum class Stream : uint8_t { out, err };

// A rank of any of the job's worlds. Those that MPI_Comm_spawn makes are counted from 1.
struct RankId {
  int rank = 0;
  int spawn = 0;

  auto operator<=>(const RankId&) const = default;
  static auto fields(auto& m) { return std::tie(m.rank, m.spawn); }
};

// Programs take consecutive ranks, in order.
struct Program {
  int ranks = 0;
  std::vector<std::string> argv;
  Environment own_variables;  // on top of the job's
  std::string directory;      // empty: the job's
  std::string search_path;    // for a spawned program: where to look before PATH

  static auto fields(auto& m) {
    return std::tie(m.ranks, m.argv, m.own_variables, m.directory, m.search_path);
  }
};

int program_of(const std::vector<Program>& programs, int rank);

// For numbers that came in a message. They throw ProtocolError.
void check_rank(const RankMap& map, int rank);
void check_node(const RankMap& map, int node);

struct Launch {
  static constexpr MessageType type = MessageType::launch;
  int attempt = 0;
  std::vector<Program> programs;
  std::string directory;
  uint32_t umask = 022;
  Environment forwarded;
  Environment forced;  // by -x
  std::vector<RankMap::Block> rank_map;
  std::vector<NodeAddress> nodes;
  std::string scheduler;  // its name, or "none"
  GpuBinding gpu_binding = GpuBinding::shared;
  int gpus_per_rank = 1;
  CpuPlacement cpus;
  bool verbose = false;
  bool tf_config = false;
  int master_port = 0;  // held on rank 0's node, for frameworks that listen there
  FrameworkSetup frameworks;
  bool serves_mpi = true;
  // Names the job to PMIx, whose own port is open to other users who know that name.
  std::string mpi_secret = random_hex(32);
  int universe_size = 0;
  bool may_add_hosts = false;  // a spawn may go to hosts that have no agent yet
  int spawn = 0;
  Entries from_parent;  // what a spawned world finds in its PMI store
  std::optional<int> input_rank;
  StreamSetup streams;
  bool records_activity = false;  // for --report-html
  Duration grace{};
  Duration start_timeout{};
  Duration init_timeout{};
  Duration stall_timeout{};
  // The same for other libraries' waits, which only the user's own choice limits.
  Duration watched_init_timeout{};
  Duration watched_stall_timeout{};
  int max_restarts = 0;
  int min_ranks = 0;  // 0: the job needs every host
  // By node. Empty if each agent's id is its node's number.
  std::vector<AgentId> agents;

  // Its hosts may change from one attempt to the next.
  bool is_elastic() const { return min_ranks > 0; }
  bool may_restart() const { return max_restarts > 0 || is_elastic(); }
  AgentId agent_of(int node) const { return agents.empty() ? AgentId{node} : agents.at(node); }
  // Nothing for an agent that has no ranks in this attempt.
  std::optional<int> node_of_agent(AgentId agent) const;

  static auto fields(auto& m) {
    return std::tie(m.attempt, m.programs, m.directory, m.umask, m.forwarded, m.forced, m.rank_map,
                    m.nodes, m.scheduler, m.gpu_binding, m.gpus_per_rank, m.cpus, m.verbose,
                    m.tf_config, m.master_port, m.frameworks, m.serves_mpi, m.mpi_secret,
                    m.universe_size, m.may_add_hosts, m.spawn, m.from_parent, m.input_rank,
                    m.streams, m.records_activity, m.grace, m.start_timeout, m.init_timeout,
                    m.stall_timeout, m.watched_init_timeout, m.watched_stall_timeout,
                    m.max_restarts, m.min_ranks, m.agents);
  }
};

struct Signal {
  static constexpr MessageType type = MessageType::signal;
  int signal = 0;

  static auto fields(auto& m) { return std::tie(m.signal); }
};

// Like Signal, but SIGKILL follows after the grace period.
struct Stop {
  static constexpr MessageType type = MessageType::stop;
  int signal = 0;
  std::optional<int> culprit;

  static auto fields(auto& m) { return std::tie(m.signal, m.culprit); }
};

// Sent only in answer to InputWanted. No bytes mean the end of input.
struct Input {
  static constexpr MessageType type = MessageType::input;
  int node = 0;
  std::string bytes;

  static auto fields(auto& m) { return std::tie(m.node, m.bytes); }
};
using InputWanted = EmptyMessage<MessageType::input_wanted>;

// Its bytes come first on the wire, so that they can be moved into and out of a frame.
struct Output {
  static constexpr MessageType type = MessageType::output;
  static constexpr size_t trailer_bytes = 2 * sizeof(int) + sizeof(Stream);
  int rank = 0;
  Stream stream{};
  std::string bytes;
  int spawn = 0;

  // "3", or "2.3" for rank 3 of spawn 2.
  std::string tag() const;
  // Tells apart the ranks that run at one time. It is never negative.
  int writer() const;
};

Frame encode(Output output);

Output take_output(Frame frame);

// How much output a link may have under way, and what a frame counts towards that.
inline constexpr int64_t output_window = 1 << 20;
inline int64_t output_cost(const Frame& frame) { return std::ssize(frame.body) + 128; }

struct Credit {
  static constexpr MessageType type = MessageType::credit;
  int64_t amount = 0;

  static auto fields(auto& m) { return std::tie(m.amount); }
};

struct RankEnded {
  static constexpr MessageType type = MessageType::rank_ended;
  int rank = 0;
  ProcessEnd end;

  static auto fields(auto& m) { return std::tie(m.rank, m.end); }
};

// A frame for one node. It goes up to the root, and down from there.
struct Routed {
  static constexpr MessageType type = MessageType::routed;
  int node = 0;
  Frame frame;

  static auto fields(auto& m) {
    return std::tie(m.node, m.frame.type, m.frame.request, m.frame.body);
  }
};

// Ends the attempt.
struct Failure {
  static constexpr MessageType type = MessageType::failure;
  int status = 0;
  std::string text;
  bool allows_restart = false;
  std::optional<int> culprit;
  Cause cause = Cause::other;

  static auto fields(auto& m) {
    return std::tie(m.status, m.text, m.allows_restart, m.culprit, m.cause);
  }
};

// From the lost agent's parent.
struct AgentLost {
  static constexpr MessageType type = MessageType::agent_lost;
  AgentId agent{};
  std::string reason;
  LinkEnd how{};
  std::optional<int> finished_attempt;  // if its subtree stood by

  Cause cause() const { return how == LinkEnd::closed ? Cause::other : Cause::host_down; }
  static auto fields(auto& m) { return std::tie(m.agent, m.reason, m.how, m.finished_attempt); }
};

// The agent is to have no part in another attempt. It ends the present one, unless that is done
// there.
struct AgentSignalled {
  static constexpr MessageType type = MessageType::agent_signalled;
  AgentId agent{};
  int signal = 0;
  std::optional<int> finished_attempt;  // if its subtree stands by

  static auto fields(auto& m) { return std::tie(m.agent, m.signal, m.finished_attempt); }
};

// What an agent has had to kill, once all is gone.
struct Killed {
  static constexpr MessageType type = MessageType::killed;
  int node = 0;
  std::vector<int> ranks;              // which outlasted the grace period
  std::vector<std::string> leftovers;  // the command name of each process that ranks left behind

  static auto fields(auto& m) { return std::tie(m.node, m.ranks, m.leftovers); }
};

// With the launcher gone, nobody can read what a long grace period would let the ranks say.
inline constexpr Duration grace_when_orphaned = 2s;

// Every rank below has ended, and its output has been sent. The parent answers by closing.
using SubtreeDone = EmptyMessage<MessageType::subtree_done>;

// In its place, if the job may restart. The subtree is then silent until the next Launch.
struct AttemptDone {
  static constexpr MessageType type = MessageType::attempt_done;
  std::vector<AgentId> stuck;  // those of the subtree where processes outlive SIGKILL

  static auto fields(auto& m) { return std::tie(m.stuck); }
};

}  // namespace xrun
