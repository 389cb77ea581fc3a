#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "launcher/io/console.hpp"
#include "launcher/job/spawned_worlds.hpp"
#include "launcher/startup/startup.hpp"
#include "rendezvous/tree/child_links.hpp"

namespace xrun {

// The agents on hosts that got no ranks at the start, which a spawn needs. They are started like
// the first ones, hang directly from the root, and end with the attempt. Their numbers are
// negative, to tell them from those in the tree.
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
  ~LateAgents();

  void start(const Plan& job, const std::vector<Host>& hosts, SpawnedWorlds::OnNewAgents on_done);
  static bool is_late(int agent) { return agent < 0; }
  void send(SpawnFrame message);
  // Passes on what concerns all ranks, and not only the first world's.
  void broadcast(const Frame& frame);
  bool any() const;

 private:
  struct Batch;

  void adopt(Batch& batch, const Launch& wired, std::vector<std::unique_ptr<Link>> links);
  void from_agent(Batch& batch, int agent, Frame frame);
  void wind_up(Batch& batch, Duration timeout);

  EventLoop loop_;
  const Options& options_;
  const Environment& environment_;
  Console& console_;
  Handlers handlers_;
  // None is ever dropped, since its starters' threads may refer to it.
  std::vector<std::unique_ptr<Batch>> batches_;
  std::vector<std::pair<Batch*, int>> agents_;  // and each one's number in its batch
};

}  // namespace xrun
