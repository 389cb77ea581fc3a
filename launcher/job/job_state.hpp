#pragma once

#include <functional>
#include <set>

#include "launcher/diagnosis/call_watch.hpp"
#include "launcher/diagnosis/fault_locator.hpp"
#include "launcher/diagnosis/kill_tally.hpp"
#include "launcher/job/root_fences.hpp"

namespace xrun {

// What the root decides while ranks run: who is to blame, and when and how the job ends.
// It owns no socket or clock.
class JobState {
 public:
  JobState(const Plan& plan, int children, RootEffects effects);

  // Throws ProtocolError for a frame that is not its business.
  void from_tree(const Frame& frame);
  // Only the first reason to end counts. An empty text says nothing.
  void end(int status, const Diagnostic& message, int signal = SIGTERM, Duration delay = 0s);
  void agent_signalled(int signal, const std::string& text);
  // Nothing more will come from the tree.
  void settle();
  // Of those that it has not told of yet.
  void tell_of_kills();

  // Ranks' output may push the news of a failure off the screen.
  void note_output() { output_since_news_ = ending(); }
  // The lines to end with, if a rank failed and there is more to say or it may have been missed.
  std::vector<std::string> closing_summary() const;

  StatusCollector& collector() { return collector_; }
  // Why the job is ending, and whose fault that is.
  const std::string& reason() const { return reason_.text; }
  std::optional<int> culprit() const { return culprit_; }
  const std::optional<Straggler>& straggler() const { return watch_.straggler(); }
  bool ending() const { return status_.has_value(); }
  bool all_ranks_ended() const { return std::ssize(ended_) == plan_.ranks.size(); }
  int status() const { return status_.value_or(0); }

 private:
  void declare_end(int status, const Diagnostic& message, int signal);
  void stop_ranks() const;
  void take_verdict(const Verdict& verdict);
  void end_on_failure(const Verdict& apparent);
  void tell_reason();
  void tell_of_silence(int agent) const;
  void take_notice(const Notice& notice);
  void rank_ended(int rank, ProcessEnd end);
  void blame(int rank);
  std::string describe_end(int rank) const;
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
  std::map<int, ExitDetails> exit_details_;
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
