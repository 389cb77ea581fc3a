// Summaries of calls, as agents would make them.
#pragma once

#include "rendezvous/status/status_messages.hpp"

namespace xrun {

inline bool any_wait(const Wait&) { return true; }

inline RankStatus sleeping(int rank) {
  return {.rank = rank, .phase = RankPhase::joined, .pid = 100 + rank, .state = 'S'};
}

inline CallSummary job_of(std::vector<CallSummary> ranks, int nodes = 2) {
  CallSummary calls = merge(std::move(ranks));
  calls.nodes = RankSet::all(nodes);
  return calls;
}

// In a barrier, or with a count in an allgather.
inline CallSummary in_libxrun(int rank, uint64_t sequence, std::optional<int> awaited,
                              uint64_t count = 0) {
  const GroupId group = GroupId::of_libxrun(0);
  const Call call = call_of(
      {.sequence = sequence, .count = count, .kind = count == 0 ? Kind::barrier : Kind::allgather});
  CallSummary calls{
      .cohorts = {{.group = group, .issued = sequence, .calls = {call}, .ranks = {rank}}}};
  if (awaited)
    calls.waits = {{.group = group, .call = call, .ranks = {rank}, .neighbours = {*awaited}}};
  return calls;
}

// One rank of four in a watched library. Its group is the world unless it is given another.
class Watched {
 public:
  explicit Watched(int rank) : rank_(rank) {
    calls_.traffic = {{.library = "MPI", .ranks = {rank}}};
    in_group(0, "the world", 4);
  }

  Watched& in_group(uint64_t number, std::string name, int size) {
    calls_.cohorts.push_back({.group = {"MPI", 0, number},
                              .group_name = std::move(name),
                              .group_size = size,
                              .ranks = {rank_}});
    return *this;
  }
  Watched& calls(Call call) {
    call.sequence = ++cohort().issued;
    cohort().calls.push_back(std::move(call));
    return *this;
  }
  Watched& sums(int times, uint64_t count = 8) {
    for (int i = 0; i < times; ++i) calls(allreduce(count));
    return *this;
  }
  // In its latest collective.
  Watched& waits(Duration age) { return waits_in(cohort().calls.back(), age); }
  Watched& waits_in(Call call, Duration age, WatchWaitState state = watch_blocked) {
    Wait wait{cohort().group, std::move(call), static_cast<uint8_t>(state), {}, {rank_}, age, age};
    if (wait.call.pattern == watch_receive && wait.call.root >= 0) wait.sources = {wait.call.root};
    calls_.waits = {wait};
    return *this;
  }
  Watched& receives_from(int peer, Duration age, WatchWaitState state = watch_blocked) {
    return waits_in({.operation = "recv", .root = peer, .pattern = watch_receive}, age, state);
  }
  Watched& has_sent_to(int peer) {
    calls_.traffic.front().peers.push_back({.peer = peer, .sent = 1});
    return *this;
  }
  Watched& leaves() {
    for (Cohort& each : calls_.cohorts) each.has_left = true;
    return *this;
  }
  Watched& raises(std::string text) {
    calls_.exceptions = {{std::move(text), {rank_}}};
    return leaves();
  }
  Watched& is_cut_off() {
    calls_.cut_off = {rank_};
    return leaves();
  }
  Watched& is_busy() {
    calls_.busy = {rank_};
    return *this;
  }
  Cohort& cohort() { return calls_.cohorts.back(); }

  operator CallSummary() const { return calls_; }

  static Call allreduce(uint64_t count) {
    return {.operation = "allreduce",
            .count = count,
            .bytes = 4 * count,
            .type = "f32",
            .reduction = "sum",
            .pattern = watch_all,
            .type_must_agree = true,
            .operation_must_agree = true};
  }

 private:
  int rank_;
  CallSummary calls_;
};

}  // namespace xrun
