#pragma once

#include "launcher/membership/replan.hpp"

namespace xrun {

// From a host's loss until its ranks are certain to be gone. Nothing if they may never be.
std::optional<Duration> time_for_lost_ranks_to_end(LinkEnd how, Duration heartbeat_timeout);
std::string say_ranks_may_never_end(const std::string& host);

// Decides whether an attempt is followed by another, when, and on which hosts. It owns no socket or
// clock.
class Restarts {
 public:
  // An attempt that fails sooner has failed at once.
  static constexpr Duration shortest_real_attempt = 2s;

  struct Ending {
    int status = 0;
    std::string reason;
    std::optional<AgentId> blamed;
    bool was_at_once = false;
  };

  struct Verdict {
    std::optional<Lineup> next;
    std::string text;  // for the user, if not empty
    int status = 0;    // the job's, if there is no next attempt
    // There is none as things stand, but there would be with more hosts.
    bool lacks_hosts = false;
    // There is none as things stand, but there might be if a host failed its check.
    bool lacks_excuse = false;
  };

  // Both must outlive it.
  Restarts(const Options& options, const Roster& roster) : options_(options), roster_(roster) {}

  // No attempt will follow. An empty reason goes without saying.
  void rule_out(const std::string& reason);
  // The same, when the user has been told why, whatever other reasons there were.
  void rule_out_silently() { ruled_out_ = ""; }
  bool is_ruled_out() const { return ruled_out_.has_value(); }

  // The attempt has failed, or will, by a host's fault and not the program's.
  void blame_host() { is_hosts_fault_ = true; }
  void note_loss() { has_lost_an_agent_ = host_has_failed_ = true; }
  void note_failed_check() { is_hosts_fault_ = host_has_failed_ = true; }
  bool has_lost_an_agent() const { return has_lost_an_agent_; }
  // The attempt is being ended only to change its hosts.
  void plan_restart() { is_planned_ = true; }
  bool is_planned() const { return is_planned_; }

  // Returns the pause that is due before the next.
  Duration attempt_ended(Ending ending);
  // A host that was blamed twice running, if the job can do without it.
  std::optional<AgentId> suspect(const Plan& last) const;
  // Before the first attempt, `last` is the job's plan.
  Verdict consider(const Plan& last) const;
  // The verdict's attempt begins.
  void attempt_began();
  int next_attempt() const { return attempts_; }

 private:
  bool is_counted() const;
  std::vector<AgentId> unfit_agents(const Plan& last) const;
  std::optional<Verdict> refusal(const Plan& last) const;
  Verdict go_on(const Plan& last, Lineup lineup) const;
  Verdict give_up_on_hosts(const Plan& last, const Lineup& lineup, const std::string& why) const;

  const Options& options_;
  const Roster& roster_;
  std::optional<std::string> ruled_out_;
  int attempts_ = 0;
  int counted_ = 0;
  int failures_at_once_ = 0;
  bool has_lost_an_agent_ = false;

  // Of the last attempt.
  Ending ending_;
  bool is_blamed_again_ = false;
  bool is_hosts_fault_ = false;
  bool is_planned_ = false;
  bool host_has_failed_ = false;  // and was not merely signalled
};

// "with d in place of b", "without b", "with c, d". Empty if the hosts are the same.
std::string describe_changes(const Lineup& lineup, const Roster& roster);

}  // namespace xrun
