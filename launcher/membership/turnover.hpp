#pragma once

#include "launcher/diagnosis/root_effects.hpp"
#include "launcher/membership/restarts.hpp"
#include "rendezvous/protocol/membership_messages.hpp"
#include "rendezvous/protocol/wait_report.hpp"

namespace xrun {

// Why an agent goes.
enum class Removal { lost, signalled, refused, withdrawn };

// Keeps the roster true as agents go: dismisses those that are unfit, finds their children another
// parent, and has the hosts checked. It owns no socket or clock.
class Turnover {
 public:
  struct Effects {
    RootEffects root;
    std::function<void(AgentId, const Frame&)> to_agent;
    // Makes an orphan the root's child. False if it has yet to call.
    std::function<bool(AgentId)> adopt;
    // The agent is no longer in the job, and a call from it is to be dropped.
    std::function<void(AgentId, Removal)> on_gone;
    // Something has ended that was being waited for.
    Callback on_progress;
  };

  // What the references name outlives it.
  Turnover(const Options& options, bool is_elastic, Roster& roster, Restarts& restarts,
           Effects effects);

  // A spare goes at once, and any other agent at `dismiss_unfit`. Only the first fault counts.
  void mark_unfit(AgentId id, const Diagnostic& fault, Removal why);
  void lose(AgentId id, const Diagnostic& fault);
  // For between attempts.
  void dismiss_unfit();
  void orphan_called(AgentId id);

  // Whether every host has been found fit for that attempt. If not, they are asked.
  bool has_checked_all(const Launch& launch, int attempt);
  // Nothing but their answers is awaited.
  bool is_checking(int attempt) const {
    return round_ == attempt && !awaited_reports_.empty() && !query_may_have_missed_;
  }
  // Before a running job is disturbed for its sake.
  void check_newcomer(AgentId id, const Launch& current);
  bool awaits_newcomers_check() const;
  void take_report(const HealthReport& report);

  std::optional<WaitReport> current_wait() const;

 private:
  WaitReport wait_for_orphans() const;
  WaitReport wait_for_checks() const;
  void remove(AgentId id);
  void await_orphans(const std::vector<AgentId>& orphans);
  std::vector<AgentId> still_orphaned(std::vector<AgentId> some) const;
  std::vector<AgentId> unchecked(int attempt) const;
  Frame health_query(Launch launch, int attempt) const;

  const Options& options_;
  bool is_elastic_;
  Roster& roster_;
  Restarts& restarts_;
  Effects effects_;
  std::map<AgentId, Removal> leaving_;
  int round_ = -1;  // the attempt for which the hosts are being checked
  std::set<AgentId> awaited_reports_;
  bool query_may_have_missed_ = false;
  size_t faults_told_ = 0;
};

}  // namespace xrun
