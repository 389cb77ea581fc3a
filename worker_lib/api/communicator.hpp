#pragma once

#include "worker_lib/gpu/gpu_dispatcher.hpp"

namespace xrun::worker {

// What an xrun_comm is. Its calls throw Aborted, and go on doing so after the first time.
class Communicator {
 public:
  // Waits for all ranks.
  Communicator(const Environment& environment, std::optional<Duration> stall_timeout);

  const World& world() const { return world_; }

  // Fills in the rest of the call's signature.
  void run(Call& call, cuda::Stream stream);
  void wait(cuda::Stream stream);
  void start_gpu();
  // Refuses if it has not been started.
  GpuCollectives& gpu();
  // Waits for queued GPU work. Throws only a failure that no call has thrown yet.
  void finish();
  // Any thread.
  void abort(const std::string& reason);

  // In a forked child, which must neither disturb the peers nor keep the rank looking alive.
  void disown();
  bool is_disowned() const { return disowned_; }

 private:
  template <typename Body>
  void attempt(const Body& body);

  World world_;
  FirstError first_error_{world_};
  Duration stall_timeout_;
  // A world of one has neither.
  std::unique_ptr<ConnectedTransport> transport_;
  std::optional<HostRoute> host_;
  std::optional<GpuDispatcher> gpu_;
  bool failure_thrown_ = false;
  uint64_t calls_ = 0;
  bool disowned_ = false;
};

}  // namespace xrun::worker
