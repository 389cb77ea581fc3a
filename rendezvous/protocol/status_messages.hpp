// The root asks what every rank is doing, and the agents answer. See docs/protocol.md.
#pragma once

#include "common/os/process.hpp"
#include "rendezvous/protocol/call_log.hpp"
#include "rendezvous/protocol/wire.hpp"

namespace xrun {

// As far as the rendezvous knows. It is unknown if the agent does not answer.
enum class RankPhase : uint8_t {
  starting,
  running,
  in_init,
  joined,
  in_fence,
  finalized,
  ended,
  unknown
};

// A rank's part in one communicator.
struct CallHistory {
  int generation = 0;
  std::optional<int> awaited;
  std::vector<Signature> calls;  // the last few, oldest first

  Signature latest() const { return calls.empty() ? Signature{} : calls.back(); }
  static auto fields(auto& m) { return std::tie(m.generation, m.awaited, m.calls); }
};

struct RankStatus {
  int rank = 0;
  RankPhase phase = RankPhase::starting;
  std::optional<ProcessEnd> end;
  int pid = 0;          // of the program itself, rather than of a script around it
  char state = '?';     // as in /proc: R, S, D, T and so on
  Duration cpu_time{};  // of the rank and its living descendants
  std::string gpus;     // XRUN_GPUS
  Duration silent_for{};
  std::string last_line;
  std::vector<CallHistory> histories;
  std::vector<std::string> stack;  // innermost first
  std::string why_no_stack;

  bool is_stopped() const { return state == 'T' || state == 't'; }
  static auto fields(auto& m) {
    return std::tie(m.rank, m.phase, m.end, m.pid, m.state, m.cpu_time, m.gpus, m.silent_for,
                    m.last_line, m.histories, m.stack, m.why_no_stack);
  }
};

struct StatusQuery {
  static constexpr MessageType type = MessageType::status_query;
  // Taking a stack pauses the rank, and agents give up on it after this long.
  static constexpr Duration time_for_stacks = 8s;

  int id = 0;
  bool all_stacks = false;
  std::vector<int> stacks_of;    // if there are any, only their nodes answer
  std::optional<int> only_rank;  // likewise, with no stack

  bool wants_stacks() const { return all_stacks || !stacks_of.empty(); }
  // Empty: all.
  std::vector<int> ranks_asked() const { return only_rank ? std::vector{*only_rank} : stacks_of; }
  static auto fields(auto& m) { return std::tie(m.id, m.all_stacks, m.stacks_of, m.only_rank); }
};

struct StatusReply {
  static constexpr MessageType type = MessageType::status_reply;
  int id = 0;
  int node = 0;
  std::vector<RankStatus> ranks;

  static auto fields(auto& m) { return std::tie(m.id, m.node, m.ranks); }
};

// A rank has started, or has joined: called xrun_init or MPI_Init.
struct Milestone {
  int rank = 0;
  int pid = 0;     // 0 for a join
  Duration age{};  // when it was sent, since hosts' clocks differ

  static auto fields(auto& m) { return std::tie(m.rank, m.pid, m.age); }
};

// Collected for a moment, and sent before any RankEnded.
struct Milestones {
  static constexpr MessageType type = MessageType::milestones;
  std::vector<Milestone> list;

  static auto fields(auto& m) { return std::tie(m.list); }
};

// Sent before the RankEnded of a rank that failed.
struct ExitDetails {
  static constexpr MessageType type = MessageType::exit_details;
  int rank = 0;
  std::string memory_evidence;  // that it was killed for lack of memory
  std::vector<std::string> last_errors;

  static auto fields(auto& m) { return std::tie(m.rank, m.memory_evidence, m.last_errors); }
};

}  // namespace xrun
