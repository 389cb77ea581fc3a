#pragma once

#include <list>

#include "launcher/io/console.hpp"
#include "launcher/job/spawned_worlds.hpp"
#include "launcher/membership/agent_batch.hpp"
#include "launcher/membership/roster.hpp"
#include "rendezvous/tree/child_links.hpp"

namespace xrun {

// The agents on hosts that got no ranks at the start, which a spawn needs. They end with the
// attempt, so the roster gives them only their ids.
class LateAgents {
 public:
  struct Handlers {
    // All but output, which goes to the console.
    std::function<void(Frame)> on_frame;
    Callback on_output;
    std::function<void(int status, const Diagnostic&)> on_loss;
    Callback on_fewer;
  };

  LateAgents(const EventLoop& loop, const Options& options, const Environment& environment,
             Console& console, Handlers handlers);

  void start(const Plan& job, Roster& roster, const std::vector<Host>& hosts,
             SpawnedWorlds::OnNewAgents on_done);
  // False if the agent is not one of these.
  bool send(AgentId agent, const Frame& frame);
  // Passes on what concerns all ranks, and not only the first world's.
  void broadcast(const Frame& frame);
  bool any() const;

 private:
  struct Batch {
    std::optional<AgentBatch> agents;
    SpawnedWorlds::OnNewAgents on_done;
    std::optional<ChildLinks> links;
    bool is_over = false;
  };

  void adopt(Batch& batch, StartedAgents started);
  void from_agent(Batch& batch, AgentId agent, Frame frame);
  void wind_up(Batch& batch, Duration timeout);

  EventLoop loop_;
  const Options& options_;
  const Environment& environment_;
  Console& console_;
  Handlers handlers_;
  std::list<Batch> batches_;
};

}  // namespace xrun
