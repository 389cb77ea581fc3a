#pragma once

#include <atomic>

#include "common/error.hpp"
#include "common/os/background_thread.hpp"
#include "common/os/event_loop.hpp"
#include "launcher/plan/options.hpp"

namespace xrun {

// Runs --host-discovery-script again and again, off the loop.
class HostDiscovery {
 public:
  struct Handlers {
    // With the slots that the job would use. There may be none.
    std::function<void(std::vector<Host>)> on_hosts;
    std::function<void(const Error&)> on_failure;
  };

  // What the references name outlives it. The first run begins after `delay`.
  HostDiscovery(const EventLoop& loop, const Options& options, const Environment& environment,
                Duration delay, Handlers handlers);
  HostDiscovery(const HostDiscovery&) = delete;
  HostDiscovery& operator=(const HostDiscovery&) = delete;
  // Kills a run that is under way.
  ~HostDiscovery();

  static constexpr Duration time_between_runs = 1s;

 private:
  struct Shared {
    std::atomic<pid_t> script = 0;
    std::atomic<bool> is_cancelled = false;
  };

  void run();

  EventLoop loop_;
  const Options& options_;
  const Environment& environment_;
  Handlers handlers_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  Timer next_run_;
  BackgroundThread thread_;
};

// Blocks until the script lists slots for that many ranks, and warns on stderr meanwhile. Throws if
// the script fails, or the time is up.
Allocation await_first_hosts(const Options& options, const Environment& environment, int ranks);

}  // namespace xrun
