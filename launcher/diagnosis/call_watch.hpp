#pragma once

#include <set>

#include "launcher/diagnosis/calls/stalls.hpp"
#include "launcher/diagnosis/calls/stragglers.hpp"
#include "launcher/diagnosis/failure_inquiry.hpp"

namespace xrun {

// Keeps for other libraries the promises that libxrun keeps for itself, and finds the deadlocks of
// all. It ends a job only for a
// fault that is proved, or at a deadline that the user has set. It owns no socket or clock.
class CallWatch {
 public:
  struct Handlers {
    std::function<bool()> is_ending;
    std::function<void(const Verdict&)> on_verdict;
    DescribeEnd describe_end;
  };

  CallWatch(const Plan& plan, StatusCollector& collector, const RootEffects& effects,
            Handlers handlers);

  void hear_alarm();
  void rank_ended(int rank);
  // Whether any rank records its calls.
  bool is_active() const { return is_active_; }
  FailureInquiry& inquiry() { return inquiry_; }
  // No agent is left to ask.
  void settle();

  const std::optional<Straggler>& straggler() const { return straggler_; }

 private:
  void look();
  void end_look();
  void look_from_time_to_time();
  void judge(const CallSummary& calls);
  std::optional<Verdict> find_fault(const WaitGraph& graph);
  void confirm_fault();
  void tell_of_stall(bool in_init, Duration age, bool gives_up);
  bool is_harmless(const MismatchExplanation& mismatch) const;
  void note_mismatch(const WaitGraph& graph, const MismatchExplanation& mismatch);
  void note_pace(const CallSummary& calls);
  bool is_over() const { return is_settled_ || handlers_.is_ending(); }

  const Plan& plan_;
  StatusCollector& collector_;
  const RootEffects& effects_;
  Handlers handlers_;
  FailureInquiry inquiry_;
  bool is_active_ = false;
  bool is_looking_ = false;       // or pausing after a look
  bool has_heard_alarm_ = false;  // since the last routine look was due
  bool must_look_again_ = false;
  bool has_seen_waits_ = false;
  bool is_settled_ = false;
  std::set<std::string> warnings_;
  std::set<std::string> stalls_told_;  // while ranks still wait
  std::set<std::pair<GroupId, uint64_t>> harmless_mismatches_;
  std::optional<Straggler> straggler_;
};

}  // namespace xrun
