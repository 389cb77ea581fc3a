#pragma once

#include <atomic>
#include <mutex>

#include "worker_lib/network.hpp"
#include "worker_lib/node_exchange.hpp"

namespace xrun::worker {

// What an xrun_comm is. Its calls throw Aborted, and go on doing so after the first time.
class Communicator {
 public:
  // Waits for all ranks.
  Communicator(const Environment& environment, std::optional<Duration> stall_timeout);

  const World& world() const { return world_; }

  // Fills in the call's sequence number, kernel and divisor.
  void run(Call& call);
  void throw_if_failed();
  // Any thread.
  void abort(const std::string& reason);

  // In a forked child, which must neither disturb the peers nor keep the rank looking alive.
  void disown();
  bool is_disowned() const { return disowned_; }

 private:
  void connect(const Environment& environment);
  [[noreturn]] void fail_for_good();
  Aborted agree_on_story(const Fault& fault) const;
  Aborted remember(const Aborted& failure);

  World world_;
  Watchdog watchdog_;
  Kernels kernels_;
  std::optional<NodeExchange> exchange_;
  std::optional<Network> network_;
  std::unique_ptr<Collectives> collectives_;  // null in a world of one
  uint64_t calls_ = 0;

  bool disowned_ = false;
  std::atomic<bool> failed_ = false;
  std::mutex failure_mutex_;
  std::optional<Aborted> failure_;
};

}  // namespace xrun::worker
