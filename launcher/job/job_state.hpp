#pragma once

#include <functional>
#include <memory>
#include <set>

#include "launcher/diagnosis/call_watch.hpp"
#include "launcher/diagnosis/failure_summary.hpp"
#include "launcher/diagnosis/fault_locator.hpp"
#include "launcher/diagnosis/kill_tally.hpp"
#include "launcher/job/root_fences.hpp"

namespace xrun {

class JobState;

// What the worlds of one attempt have in common. The first to fail speaks for them all.
struct WorldFamily {
  JobState* first_to_fail = nullptr;
  int spawns_under_way = 0;
};

// What the root decides while one world's ranks run: who is to blame, and when and how the job
// ends. It owns no socket or clock.
class JobState {
 public:
  JobState(const Plan& plan, int children, RootEffects effects,
           std::shared_ptr<WorldFamily> family = std::make_shared<WorldFamily>());

  // Throws ProtocolError for a frame that is not its business.
  void from_tree(const Frame& frame);
  // Only the first reason to end counts. An empty text says nothing.
  void end(int status, const Diagnostic& message, int signal = SIGTERM, Duration delay = 0s);
  void agent_lost(const Diagnostic& message);
  void agent_signalled(int signal, const std::string& text);
  // Nothing more will come from the tree.
  void settle();
  // Of those that it has not told of yet.
  void tell_of_kills();
  // Other than the culprit's.
  void tell_of_hidden_failures() const;
  // For an attempt that is not the last, and so gets no closing summary. Only the first call
  // counts.
  void tell_of_hidden_culprit();
  // The world has spawned, or was spawned.
  void note_relatives() { collector_.forget_waits_outside_groups(); }
  // Its spawn has been refused after all, so nothing that its ranks do is a fault.
  void abandon() { is_abandoned_ = true; }

  // Ranks' output may push the news of a failure off the screen.
  void note_output() { speaker().output_since_news_ = ending(); }
  // The lines to end with, if a rank failed and there is more to say or it may have been missed.
  std::vector<std::string> closing_summary() const;

  const Plan& plan() const { return plan_; }
  StatusCollector& collector() { return collector_; }
  // Why the job is ending, and whose fault that is.
  const std::string& reason() const { return speaker().reason_.text; }
  std::optional<int> culprit() const { return culprit_; }
  const std::optional<Straggler>& straggler() const { return watch_.straggler(); }
  bool ending() const { return status_ || is_abandoned_ || &speaker() != this; }
  bool has_ranks() const { return !is_abandoned_ && !own_ranks_ended(); }
  bool any_rank_ended() const { return !ended_.empty(); }
  bool own_ranks_ended() const { return std::ssize(ended_) == plan_.ranks.size(); }
  bool all_ranks_ended() const { return own_ranks_ended() && family_->spawns_under_way == 0; }
  bool has_rank_killed_by(int signal) const {
    return std::ranges::any_of(ended_,
                               [=](const auto& end) { return end.second.signal == signal; });
  }
  int status() const { return speaker().status_.value_or(0); }

 private:
  JobState& speaker() {
    return family_->first_to_fail != nullptr ? *family_->first_to_fail : *this;
  }
  const JobState& speaker() const {
    return family_->first_to_fail != nullptr ? *family_->first_to_fail : *this;
  }
  FailureSummary::Blame outcome() const { return {culprit_, speaker().stop_signal_}; }
  void declare_end(int status, const Diagnostic& message, int signal);
  void stop_ranks() const;
  void take_verdict(const Verdict& verdict);
  void end_on_failure(const Verdict& apparent);
  void tell_reason();
  void tell_of_silence(AgentId agent) const;
  void take_notice(const Notice& notice);
  void rank_ended(int rank, ProcessEnd end);
  void blame(int rank);
  void revise_blame(int rank);
  void note_unfinalized(int rank);
  void blame_unfinalized(int rank);
  void take_abort(const Abort& abort);
  void announce(const Abort& abort, const std::vector<std::string>& details);
  void stop_waiting_for_culprit();
  void act_on_abort();
  void check_for_deserters();

  const Plan& plan_;
  RootEffects effects_;
  std::shared_ptr<WorldFamily> family_;
  bool is_abandoned_ = false;
  std::map<int, ProcessEnd> ended_;
  StatusCollector collector_;
  FaultLocator locator_;
  CallWatch watch_;
  RootFences fences_;
  std::optional<int> status_;
  int stop_signal_ = SIGTERM;
  bool has_lost_a_host_ = false;
  bool has_asked_scheduler_ = false;
  KillTally kills_;
  bool checking_reach_ = false;
  Diagnostic reason_;
  std::optional<int> culprit_;
  bool output_since_news_ = false;
  bool has_told_of_hidden_culprit_ = false;
  FailureSummary summary_{plan_, ended_};
  std::set<std::string> notice_topics_;

  std::optional<Abort> latest_abort_;
  // It failed because a peer left or gave up, and that peer's own end has yet to be heard of.
  std::optional<int> victim_;
  // It left, but was still dying when the job was ended. Its own status is the first failure.
  std::optional<int> still_dying_;
  bool grace_is_over_ = false;
  // It left MPI without finalizing, so the job ends as soon as that can be explained.
  std::optional<int> unfinalized_;
};

}  // namespace xrun
