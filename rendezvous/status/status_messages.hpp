// The root asks what every rank is doing, and the agents answer. See docs/protocol.md.
#pragma once

#include "common/os/process.hpp"
#include "rendezvous/protocol/store_messages.hpp"
#include "rendezvous/status/call_summary.hpp"

namespace xrun {

// Totals in all the libraries that xrun sees. Two readings give a rate. They fall when a log goes,
// as at xrun_finalize, and `waited` outruns the clock while several threads wait.
struct CallMeter {
  uint64_t calls = 0;
  Duration waited{};  // the wait that is under way counts too

  static auto fields(auto& m) { return std::tie(m.calls, m.waited); }
};

struct GpuUse {
  int percent_busy = 0;
  int64_t memory_bytes = 0;

  static auto fields(auto& m) { return std::tie(m.percent_busy, m.memory_bytes); }
};

struct RankStatus {
  int rank = 0;
  RankPhase phase = RankPhase::starting;
  std::optional<ProcessEnd> end;
  int pid = 0;               // of the program itself, rather than of a script around it
  char state = '?';          // as in /proc: R, S, D, T and so on
  Duration cpu_time{};       // of the rank and its living descendants
  int64_t memory_bytes = 0;  // of the largest of those; if `is_live`, with what the others add
  std::optional<GpuUse> gpu_use;
  std::optional<CallMeter> meter;  // nothing until it uses such a library
  bool is_in_debugger = false;
  bool has_sockets = false;
  std::string gpus;  // XRUN_GPUS
  Duration silent_for{};
  std::string last_line;
  std::optional<Call> last_call;  // the one that it waits in, if it does
  std::string group;              // that call's, if it is on a part of libxrun's world: "ranks 0,2"
  bool is_waiting = false;
  bool waits_in_background = false;  // and so is not itself waiting
  std::optional<int> awaited;
  std::vector<std::string> stack;  // innermost first
  std::string why_no_stack;

  bool is_stopped() const { return state == 'T' || state == 't'; }
  static auto fields(auto& m) {
    return std::tie(m.rank, m.phase, m.end, m.pid, m.state, m.cpu_time, m.memory_bytes, m.gpu_use,
                    m.meter, m.is_in_debugger, m.has_sockets, m.gpus, m.silent_for, m.last_line,
                    m.last_call, m.group, m.is_waiting, m.waits_in_background, m.awaited, m.stack,
                    m.why_no_stack);
  }
};

struct StatusQuery {
  static constexpr MessageType type = MessageType::status_query;
  // Taking a stack pauses the rank, and agents give up on it after this long.
  static constexpr Duration time_for_stacks = 8s;

  int id = 0;
  bool wants_stacks = false;
  bool is_live = false;    // for --follow: with GPUs and all memory, but no descriptions of calls
  std::vector<int> ranks;  // if there are any, only their nodes answer, and only they give stacks

  static auto fields(auto& m) { return std::tie(m.id, m.wants_stacks, m.is_live, m.ranks); }
};

struct StatusReply {
  static constexpr MessageType type = MessageType::status_reply;
  int id = 0;
  int node = 0;
  std::vector<RankStatus> ranks;
  CallSummary calls;

  static auto fields(auto& m) { return std::tie(m.id, m.node, m.ranks, m.calls); }
};

// Asks only where the ranks stand in their calls. Each subtree answers with one frame.
struct CallQuery {
  static constexpr MessageType type = MessageType::call_query;
  int id = 0;
  bool wants_descriptions = false;  // of calls that were only counted, which costs the ranks time
  Duration time_left = 2s;

  // A child must give up on its own children before its parent gives up on it.
  CallQuery for_children() const { return {id, wants_descriptions, 1s + (time_left - 1s) * 3 / 4}; }
  static auto fields(auto& m) { return std::tie(m.id, m.wants_descriptions, m.time_left); }
};

struct CallReply {
  static constexpr MessageType type = MessageType::call_reply;
  // As the id: the subtree has finished, and this answers every query from now on.
  static constexpr int last = 0;
  int id = 0;
  int agent = 0;
  CallSummary summary;

  static auto fields(auto& m) { return std::tie(m.id, m.agent, m.summary); }
};

// How long waits in other libraries must last before the root acts. Agents raise an alarm at each.
namespace wait_age {
inline constexpr Duration to_look = 500ms;
// A query takes no longer, so waits this old were all under way at one moment.
inline constexpr Duration to_prove = 2s;
inline constexpr Duration to_warn_in_init = 10s;
inline constexpr Duration to_warn = 60s;
}  // namespace wait_age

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

}  // namespace xrun
