#pragma once

#include <functional>

#include "common/rank_map.hpp"
#include "launcher/diagnosis/root_effects.hpp"
#include "rendezvous/status/call_gatherer.hpp"

namespace xrun {

struct RankStatuses {
  std::map<int, RankStatus> ranks;  // those whose agents answered
  std::vector<int> silent_nodes;
  CallSummary calls;
};

// Asks every agent about its ranks, and does not wait long for one that is silent.
class StatusCollector {
 public:
  using OnTaken = std::function<void(const RankStatuses&)>;

  // `ended` grows as ranks end. An agent whose ranks all have may be gone, and is not waited for.
  StatusCollector(const RankMap& map, int children, const std::map<int, ProcessEnd>& ended,
                  const RootEffects& effects)
      : map_(map), ended_(ended), effects_(effects), calls_(children) {}

  // The request needs no id.
  void take(StatusQuery request, OnTaken on_taken);
  void receive(StatusReply reply);
  void close_those_complete();

  // Only the ranks' calls, which costs a frame for each child of the root.
  void take_calls(bool wants_descriptions, CallGatherer::OnSummary on_summary);
  void receive(CallReply reply);
  // Of the subtrees that have finished.
  CallSummary last_calls() const { return without_foreign_waits(calls_.last_words()); }
  // A wait on a communicator that is not watched may from now on be for another world's ranks, so
  // no rank of this one is to be guessed at.
  void forget_waits_outside_groups() { has_relatives_ = true; }

  const std::map<int, ProcessEnd>& ended() const { return ended_; }

 private:
  struct Open {
    RankStatuses statuses;
    std::vector<CallSummary> calls;
    std::vector<bool> answered;
    int first_awaited = 0;
    OnTaken on_taken;
  };

  CallSummary without_foreign_waits(CallSummary calls) const;
  bool is_finished(int node) const;
  void close(int id);

  const RankMap& map_;
  const std::map<int, ProcessEnd>& ended_;
  const RootEffects& effects_;
  CallGatherer calls_;
  int last_id_ = 0;
  bool has_relatives_ = false;
  std::map<int, Open> open_;
};

}  // namespace xrun
