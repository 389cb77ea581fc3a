#pragma once

#include <span>

#include "launcher/plan/plan.hpp"
#include "rendezvous/status/call_summary.hpp"

namespace xrun {

inline bool is_libxruns(const Wait& wait) { return wait.group && wait.group->checks_itself(); }

// Who waits for whom, in whichever library. The plan and the summary must outlive it.
class WaitGraph {
 public:
  WaitGraph(const Plan& job_plan, const CallSummary& job_calls);

  std::span<const Cohort> cohorts_of(const GroupId& group) const;
  // Null if the rank has no record of the group.
  const Cohort* cohort_of(const GroupId& group, int rank) const;
  RankSet members_of(const GroupId& group) const;
  RankSet left(const GroupId& group) const;
  // From every group that they had, in any library.
  const RankSet& departed() const;
  // Those that have yet to make the group's call of that number.
  RankSet behind(const GroupId& group, uint64_t sequence) const;
  // Whether the group's records can prove a fault.
  bool is_reliable(const GroupId& group) const;

  // Members that libxrun's ranks wait for, and that have no record of the group.
  RankSet strangers_to(const GroupId& group) const;

  // Null for a rank that is running or stopped. Of several, the one that holds it up most surely.
  const Wait* wait_of(int rank) const;
  const RankSet& waiting() const { return waiting_; }
  // As far as can be told; none if all have made the call.
  const RankSet& awaited_by(const Wait& wait) const;
  // Whether `receiver` has had every message that `sender` has sent it, if that is known.
  std::optional<bool> has_received_all(int receiver, int sender, const GroupId& group) const;
  // The rank's own count of its messages to and from the peer, if that is known.
  std::optional<Traffic::Peer> traffic_of(int rank, int peer, const GroupId& group) const;
  std::vector<int> silent_nodes() const;

  // "call 7, barrier on MPI_COMM_WORLD"
  std::string name_call(const std::optional<GroupId>& group, const Call& call) const;
  std::string name_call(const Wait& wait) const { return name_call(wait.group, wait.call); }
  // The same, and tells two of libxrun's groups apart that have the same name.
  std::string name_call_beside(const Wait& wait, const Wait& other) const;
  // " on MPI_COMM_WORLD", " in the group of ranks 0,2", or nothing for a group without a name.
  std::string name_group(const GroupId& group) const;
  // What a stranger to the group has instead: "has not made that group, but has made one of ...".
  std::string describe_stranger(const GroupId& group, int rank) const;
  std::string name_ranks(const RankSet& ranks) const { return plan.name_ranks(ranks.list()); }

  const Plan& plan;
  const CallSummary& calls;

 private:
  void index_waits();
  void index_ranks(const std::vector<const Wait*>& waits);
  RankSet find_awaited(const Wait& wait) const;
  RankSet guess_awaited(const RankSet& candidates) const;

  RankSet answered_;
  RankSet waiting_;
  std::vector<std::pair<RankSet::Range, const Wait*>> waits_by_rank_;  // ascending, and apart
  std::map<GroupId, const Wait*> earliest_collective_;
  std::map<GroupId, RankSet> neighbours_;
  std::multimap<int, const Traffic*> traffic_;  // by rank; those of several under watch_nobody
  mutable std::optional<RankSet> departed_;
  mutable std::map<const Wait*, RankSet> awaited_;
};

}  // namespace xrun
