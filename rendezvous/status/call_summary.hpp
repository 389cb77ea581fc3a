// Where some ranks stand in their libraries' calls. Ranks that stand alike share an entry, so a
// summary hardly grows on its way up the tree.
#pragma once

#include <vector>

#include "common/rank_set.hpp"
#include "common/text/duration.hpp"
#include "rendezvous/protocol/call.hpp"

namespace xrun {

// A communicator or process group.
struct GroupId {
  std::string library;
  int world = 0;  // how often the rank had started that library before
  uint64_t number = 0;

  static GroupId of_libxrun(int generation, uint64_t id = 0) { return {"libxrun", generation, id}; }
  // libxrun compares calls and keeps deadlines itself, and tells the root.
  bool checks_itself() const { return library == "libxrun"; }
  // The first group of the same world.
  GroupId whole() const { return {library, world}; }

  auto operator<=>(const GroupId&) const = default;
  static auto fields(auto& m) { return std::tie(m.library, m.world, m.number); }
};

// Members that have come equally far in a group.
struct Cohort {
  GroupId group;
  uint64_t issued = 0;
  std::vector<Call> calls;  // the last few collectives, oldest first
  bool has_left = false;
  bool is_incomplete = false;  // see WatchLog; libxrun's whole world has it if parts are missing
  std::string group_name;
  int group_size = 0;
  std::string order;  // of libxrun's members, unless they ascend
  RankSet ranks;

  auto key() const { return std::tie(group, issued, calls, has_left, is_incomplete); }
  static auto fields(auto& m) {
    return std::tie(m.group, m.issued, m.calls, m.has_left, m.is_incomplete, m.group_name,
                    m.group_size, m.order, m.ranks);
  }
};

// Ranks that are in the same call. In libxrun a rank may be in several, and watch_blocked means
// that it is at a standstill (see CallLog).
struct Wait {
  std::optional<GroupId> group;
  Call call;
  uint8_t state = watch_unsure;  // watch_failed also stands for a process that ended in the call
  std::vector<int> sources;
  RankSet ranks;
  Duration shortest{};
  Duration longest{};
  RankSet neighbours;  // those that libxrun says they wait for
  Waiter waiter = Waiter::main_thread;

  auto key() const { return std::tie(group, call, state, sources, waiter); }
  static auto fields(auto& m) {
    return std::tie(m.group, m.call, m.state, m.sources, m.ranks, m.shortest, m.longest,
                    m.neighbours, m.waiter);
  }
};

// A rank's point-to-point messages, if it waits or has left. Peers that are not listed had none.
struct Traffic {
  using Peer = CallLog::Line;  // the other libraries count all their groups together, as group 0
  static constexpr size_t most_peers = 256;

  std::string library;
  int world = 0;  // the process's first
  int last_world = 0;
  std::vector<Peer> peers;
  RankSet ranks;  // several only if they have no peers

  static auto fields(auto& m) {
    return std::tie(m.library, m.world, m.last_world, m.peers, m.ranks);
  }
};

// Ranks that are ending on the same exception, which is no peer's doing.
struct Exception {
  std::string text;
  RankSet ranks;

  static auto fields(auto& m) { return std::tie(m.text, m.ranks); }
};

// How much of their time ranks spend waiting, in shares of it.
struct Pace {
  struct Rank {
    int rank = 0;
    std::string gpus;
    int64_t waited = 0;  // in any call
    int64_t waited_for_all = 0;
    // How far chance alone may have moved `waited_for_all`. It is high if that was few long waits.
    int64_t spread = 0;

    static auto fields(auto& m) {
      return std::tie(m.rank, m.gpus, m.waited, m.waited_for_all, m.spread);
    }
  };
  static constexpr int64_t whole = 1'000'000;
  static constexpr size_t most_ranks = 17;

  int ranks = 0;
  int64_t total_waited_for_all = 0;
  int64_t total_spread = 0;
  std::vector<Rank> least_waiting;

  static auto fields(auto& m) {
    return std::tie(m.ranks, m.total_waited_for_all, m.total_spread, m.least_waiting);
  }
};

struct CallSummary {
  RankSet nodes;                // those that it speaks for
  std::vector<Cohort> cohorts;  // sorted by group once merged, and then by how far they are
  std::vector<Wait> waits;
  std::vector<Traffic> traffic;
  std::vector<Exception> exceptions;
  RankSet cut_off;  // a call of theirs has failed
  RankSet stopped;
  RankSet busy;  // they have made a call in the last half minute
  Pace pace;

  static auto fields(auto& m) {
    return std::tie(m.nodes, m.cohorts, m.waits, m.traffic, m.exceptions, m.cut_off, m.stopped,
                    m.busy, m.pace);
  }
};

CallSummary merge(std::vector<CallSummary> parts);

// Throws ProtocolError unless all that it names is within the job.
void check_summary(const CallSummary& summary, int nodes, int ranks);

}  // namespace xrun
