#pragma once

#include <functional>

#include "common/rank_map.hpp"
#include "launcher/diagnosis/root_effects.hpp"
#include "rendezvous/protocol/status_messages.hpp"

namespace xrun {

struct RankStatuses {
  std::map<int, RankStatus> ranks;  // those whose agents answered
  std::vector<int> silent_nodes;
};

// Asks every agent about its ranks, and does not wait long for one that is silent.
class StatusCollector {
 public:
  using OnTaken = std::function<void(const RankStatuses&)>;

  // `ended` grows as ranks end. An agent whose ranks all have may be gone, and is not waited for.
  StatusCollector(const RankMap& map, const std::map<int, ProcessEnd>& ended,
                  const RootEffects& effects)
      : map_(map), ended_(ended), effects_(effects) {}

  // The request needs no id.
  void take(StatusQuery request, OnTaken on_taken);
  void receive(StatusReply reply);
  void close_those_complete();

 private:
  struct Open {
    RankStatuses statuses;
    std::vector<bool> answered;
    int first_awaited = 0;
    OnTaken on_taken;
  };

  bool is_finished(int node) const;
  void close(int id);

  const RankMap& map_;
  const std::map<int, ProcessEnd>& ended_;
  const RootEffects& effects_;
  int last_id_ = 0;
  std::map<int, Open> open_;
};

}  // namespace xrun
