#pragma once

#include "launcher/plan/plan.hpp"

namespace xrun {

// From a host's loss until its ranks are certain to be gone. Nothing if they may never be.
std::optional<Duration> time_for_lost_ranks_to_end(LinkEnd how, Duration heartbeat_timeout);

// Decides whether a failed attempt is followed by another, and on which hosts. It owns no socket
// or clock. Hosts go by their agents' numbers, which no loss changes.
class Restarts {
 public:
  struct Verdict {
    std::optional<Plan> next;
    std::string text;  // for the user, if not empty
    int status = 0;    // the job's, if there is no next attempt
  };

  // No attempt will follow. An empty reason goes without saying.
  void rule_out(const std::string& reason);
  // The same, when the user has been told why, whatever other reasons there were.
  void rule_out_silently() { ruled_out_ = ""; }
  void agent_lost(int agent, const std::string& description, bool had_work);
  void agent_unfit(int agent, const std::string& description, bool had_work);
  void agent_done(int agent, AttemptDone done);
  bool has_lost_an_agent() const { return lost_an_agent_; }

  bool would_restart(const Plan& last, int status) const;
  Verdict decide(const Plan& last, int status, const std::string& reason);

 private:
  Verdict go_on_without_unfit(const Plan& last, int status);

  std::optional<std::string> ruled_out_;
  std::map<int, std::string> unfit_;  // and why
  std::map<int, std::vector<int>> spare_ports_;
  bool lost_an_agent_ = false;
  bool lost_in_this_attempt_ = false;
  size_t lost_while_idle_ = 0;  // these cannot be why the attempt failed
  int restarts_ = 0;
};

}  // namespace xrun
