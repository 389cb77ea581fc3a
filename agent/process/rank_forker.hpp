#pragma once

#include <atomic>
#include <functional>
#include <span>

#include "agent/process/descendants.hpp"
#include "agent/process/rank_plan.hpp"
#include "common/error.hpp"

namespace xrun {

// Makes ranks from fork servers, which are children of this process that outlive attempts.
class RankForker {
 public:
  struct Caller {
    const std::atomic<bool>& has_cancelled;
    std::function<void(const Diagnostic&)> notify;
  };

  static constexpr ptrdiff_t most_at_once = 32;

  virtual ~RankForker() = default;

  // These two block. The first takes all of the node's ranks, and gives a server to those that can
  // be forked.
  virtual void await_servers(std::vector<RankPlan>& plans, const Caller& caller) = 0;
  // For ranks of one server. They become our children, as if spawn() had made them. If none is
  // returned, none will run.
  virtual std::vector<pid_t> fork_ranks(std::span<const RankPlan> plans, const Caller& caller) = 0;

  // What those are waiting for, if anything.
  virtual std::string awaited() const = 0;
  virtual bool owns(const ProcessFacts& child) const = 0;
  // Of a child that was no rank.
  virtual void note_end(pid_t pid, ProcessEnd end) = 0;
};

}  // namespace xrun
