#pragma once

#include "worker_lib/collectives/host_route.hpp"
#include "worker_lib/core/first_error.hpp"
#include "worker_lib/transport/connect.hpp"

namespace xrun::worker {

StallDetector::Awaited stream_awaited_by(int rank);

// What the GPU code shares with its communicator.
struct CommContext {
  const World& world;
  FirstError& first_error;
  // Both are null in a world of one.
  ConnectedTransport* transport;
  HostRoute* host;
  Duration stall_timeout;

  StallDetector::Limit call_limit() const {
    return StallDetector::Limit::for_calls(world, stall_timeout);
  }

  // For CUDA and NCCL, whose own waits cannot be interrupted. Throws once the communicator fails.
  void poll_until(const std::function<bool()>& done, const StallDetector::Limit& limit,
                  const std::function<StallDetector::Awaited()>& awaited) const;

  // The same, where another thread keeps the deadline.
  void poll_until(const std::function<bool()>& done) const;

  // For the work that was on the stream before a call.
  void await_earlier_work(const std::function<bool()>& done, const Signature& call) const;

  // Every rank's text, in rank order. It is part of the call that `signature` names.
  std::vector<std::string> gather(const Signature& signature, const std::string& own) const;

  // To the user, once for the job. Of those with one topic, only the first is shown.
  void announce(const Diagnostic& message, const std::string& topic = "") const;
};

}  // namespace xrun::worker
