#pragma once

#include <set>

#include "launcher/startup/startup.hpp"

namespace xrun {

// Every agent that the job has had: what it offers, where it hangs in the tree, and whether it has
// ranks, stands by or is gone. It owns no socket or clock.
class Roster {
 public:
  enum class State { active, spare, gone };

  struct Agent {
    Host host;
    Route route = Route::local;
    bool is_here = false;
    int capacity = 0;  // in ranks
    std::optional<NodeCommand> command;
    NodeAddress address;
    NodePorts ports;
    AgentId parent = AgentId::root;
    State state = State::gone;
    std::optional<Diagnostic> fault;  // why it is to have no part in another attempt
    int checked_for = -1;             // the last attempt for which its host was found fit

    bool is_present() const { return state != State::gone; }
    bool is_fit() const { return is_present() && !fault; }
    bool is_fit_spare() const { return state == State::spare && !fault; }
  };

  // For agents that are about to be started. The ids follow the one that is returned.
  AgentId reserve(int count);
  // Enters a node of `started`, the plan at capacity by which its agent is started, as a spare.
  Agent& enrol(AgentId id, const Plan& started, int node);

  // These throw ProtocolError for an id that was never given out.
  Agent& operator[](AgentId id);
  const Agent& operator[](AgentId id) const;
  std::vector<AgentId> those(const std::function<bool(const Agent&)>& wanted) const;
  std::string name(const std::vector<AgentId>& ids) const;
  // The root's child whose subtree holds it.
  AgentId top_of(AgentId id) const;

  // Its children become orphans, and are returned.
  std::vector<AgentId> remove(AgentId id);
  const std::set<AgentId>& orphans() const { return orphans_; }
  void hang_from_root(AgentId id);

 private:
  std::vector<Agent> agents_;
  std::set<AgentId> orphans_;
};

}  // namespace xrun
