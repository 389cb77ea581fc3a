#pragma once

#include "worker_lib/gpu/gpu_collectives.hpp"
#include "worker_lib/transport/switchboard.hpp"

namespace xrun::worker {

// Carries large GPU messages from one rank to another, by a route that these two start for
// themselves. NCCL runs a communicator's calls in order, so on a shared one a message would wait
// for collectives, and for messages the other way. One thread uses it at a time.
class PairRoute {
 public:
  // The ranks are those of `parent`. It waits for nobody.
  PairRoute(const CommContext& parent, Switchboard& switchboard, int sender, int receiver,
            std::shared_ptr<const Device> device, const GpuSettings& settings);

  // Both ranks call it for the same message, once their buffers are ready. It returns when this
  // rank's part is done.
  void carry(const Call& message);
  void finish();
  // After a failure, on the thread that met it: some versions of NCCL keep an unfinished call in
  // its caller's thread-local memory until they are aborted.
  void abandon() { collectives_.reset(); }

 private:
  World world_;
  CallJournal unread_journal_{world_};
  std::unique_ptr<ConnectedTransport> transport_;
  HostRoute host_;
  std::shared_ptr<const Device> device_;
  OwnStream stream_{nullptr, nullptr};  // from the first message
  std::optional<GpuCollectives> collectives_;
};

}  // namespace xrun::worker
