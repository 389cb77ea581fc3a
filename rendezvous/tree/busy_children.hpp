#pragma once

#include <set>

#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// Which children of one node of the tree have yet to finish the attempt, where links outlast it.
class BusyChildren {
 public:
  void add(AgentId child) { standing_.insert(child); }
  void remove(AgentId child) {
    standing_.erase(child);
    busy_.erase(child);
  }

  // Children without ranks have none below them either.
  void begin_attempt(const Launch& launch) {
    busy_ = standing_;
    std::erase_if(busy_, [&](AgentId child) { return !launch.node_of_agent(child); });
  }
  void await(AgentId child) { busy_.insert(child); }
  void finished(AgentId child) { busy_.erase(child); }
  bool contains(AgentId child) const { return busy_.contains(child); }
  int count() const { return static_cast<int>(busy_.size()); }
  bool empty() const { return busy_.empty(); }

 private:
  std::set<AgentId> standing_;
  std::set<AgentId> busy_;
};

}  // namespace xrun
