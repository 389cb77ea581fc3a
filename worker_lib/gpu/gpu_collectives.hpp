#pragma once

#include "worker_lib/gpu/nccl_route.hpp"
#include "worker_lib/gpu/routing/route_choice.hpp"
#include "worker_lib/gpu/staged_route.hpp"

namespace xrun::worker {

// With a deadline that this thread keeps. It needs a Scope of the stream's context.
void await_stream(const CommContext& context, const cuda::Driver& driver, cuda::Stream stream);

// A communicator's GPU side, from its first call on GPU memory. Only the destructor enters the
// device's context by itself.
class GpuCollectives {
 public:
  // Touches no other rank yet. Throws std::invalid_argument for a bad setting.
  GpuCollectives(const CommContext& context, std::shared_ptr<const Device> device);
  ~GpuCollectives();

  const std::shared_ptr<const Device>& device() const { return device_; }
  xrun_route route() const { return choice_.route; }
  xrun_gpu_info describe(int rank) const;
  const std::string& report();

  // Every rank compares its facts with the others', and starts the route that they choose.
  void start(const Signature& first_call);
  void run(const Call& call, cuda::Stream stream, bool capturing);
  // Before the caller uses the host route.
  void await_checks();
  // Within a Scope of the stream's context. Throws if what finished cannot be trusted.
  void wait(cuda::Stream stream);
  // Waits for queued work, and shuts NCCL down.
  void finish();

 private:
  RankFacts own_facts();
  void gather_peer_access(const Signature& first_call);
  void announce_choice() const;
  void check_nccl();

  CommContext context_;
  std::shared_ptr<const Device> device_;
  Environment environment_;
  Environment settings_;
  nccl::Library nccl_library_;
  AllFacts facts_;
  RouteChoice choice_;
  std::string report_;
  std::optional<NcclRoute> nccl_;
  std::optional<StagedRoute> staged_;
};

}  // namespace xrun::worker
