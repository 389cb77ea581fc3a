#pragma once

#include "agent/binding/topology.hpp"
#include "common/os/event_loop.hpp"
#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// Serves programs that expect another launcher, for one attempt on one node.
class FrontEnd {
 public:
  // What the references name outlives the front end.
  struct Context {
    const EventLoop& loop;
    const Launch& launch;
    const RankMap& map;
    int node = 0;
    const std::string& job_id;
    std::function<void(const Frame&)> to_parent;
    std::vector<int> slots;  // of each local rank, among the ranks of all worlds on the node
  };

  virtual ~FrontEnd() = default;

  // Adds its variables to a rank's, which already hold the user's and xrun's own.
  virtual void describe(int rank, Environment& environment) = 0;
  // A frame that was routed to this node. False if it is somebody else's.
  virtual bool receive(const Frame& frame) = 0;
  // Before any rank starts: each one's CPUs, or none if none is bound, and the first's variables.
  virtual void ranks_prepared(const std::vector<CpuList>& /*cpus*/, const Environment& /*first*/) {}
  // Comes before the launcher is told.
  virtual void rank_ended(int /*rank*/) {}
  // It may have more to tell of ranks that have ended.
  virtual bool is_busy() const { return false; }
};

using FrontEnds = std::vector<std::unique_ptr<FrontEnd>>;

}  // namespace xrun
