#pragma once

#include <set>

#include "launcher/diagnosis/rank_details.hpp"
#include "rendezvous/protocol/immediate_store_messages.hpp"
#include "rendezvous/store/fence_state.hpp"

namespace xrun {

// The root's part in fences: releases those that are complete, and names who keeps one open.
// It owns no socket or clock.
class RootFences {
 public:
  struct Handlers {
    std::function<bool()> is_ending;
    // --init-timeout has passed.
    std::function<void(std::optional<int> culprit, const std::string& text)> on_deadline;
  };

  RootFences(const Plan& plan, int children, StatusCollector& collector, const RootEffects& effects,
             Handlers handlers);

  // True the first time that a fence is heard of, unless its scope has been aborted.
  bool open(const FenceId& fence);
  // True if that released the fence.
  bool arrive(FenceArrival arrival);
  void note_absent(const Absent& absent);
  void note_handle(const HandleUpdate& update);
  // Its fences are no longer waited for. True the first time.
  bool abort(const Scope& scope);

  // Such as "xrun_init", if ranks wait in a fence.
  std::optional<std::string_view> waiting_call() const;
  // If ranks wait in a fence for one that has closed its xrun_rendezvous.
  std::optional<Abort> desertion() const;

 private:
  struct OpenFence {
    std::set<int> absent;
    Duration waited{};
    bool will_warn = false;
    bool will_give_up = false;
  };

  void count_time();
  std::string_view call_behind(const FenceId& fence) const;
  void ask_who_is_absent(const FenceId& fence, Duration waited, bool give_up);

  const Plan& plan_;
  StatusCollector& collector_;
  const RootEffects& effects_;
  Handlers handlers_;
  int children_;
  std::map<FenceId, FenceState> gathering_;
  std::map<FenceId, OpenFence> open_;  // those of them whose scope has not been aborted
  bool counting_ = false;
  std::set<Scope> aborted_;
  std::map<Scope, HandleUpdate> handles_;  // with its earliest departure, if any
};

}  // namespace xrun
