#pragma once

#include "worker_lib/gpu/nccl_route.hpp"
#include "worker_lib/gpu/routing/route_choice.hpp"
#include "worker_lib/gpu/staged_route.hpp"

namespace xrun::worker {

// With a deadline that this thread keeps. It needs a Scope of the stream's context.
void await_stream(const CommContext& context, const cuda::Driver& driver, cuda::Stream stream);

// What the process's variables and NCCL's files said when a communicator first used its GPU.
struct GpuSettings {
  // Throws std::invalid_argument for a bad one.
  GpuSettings();

  Environment environment;
  Environment shared;  // with the other ranks
};

// A communicator's GPU side, from its first call on GPU memory. Only the destructor and
// run_after() enter the device's context by themselves.
class GpuCollectives {
 public:
  // Touches no other rank yet.
  GpuCollectives(const CommContext& context, std::shared_ptr<const Device> device,
                 const GpuSettings& settings, Traffic traffic = Traffic::collectives);
  ~GpuCollectives();

  xrun_route route() const { return choice_.route; }
  // Null on the other routes.
  NcclRoute* nccl() { return nccl_ ? &*nccl_ : nullptr; }
  xrun_gpu_info describe(int rank) const;
  const std::string& report();

  // Every rank compares its facts with the others', and starts the route that they choose.
  // NCCL is split from `whole`, if there is one.
  void start(const Signature& first_call, NcclRoute* whole = nullptr);
  // On NCCL, the caller sees to it that ranks compare the calls.
  void run(const Signature& signature, std::span<const Call> calls, cuda::Stream stream,
           bool capturing);
  // For the staged route. It leaves nothing queued, and does not touch the calls' stream.
  void run_after(const StreamMark& mark, const Signature& signature, std::span<const Call> calls);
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
  Traffic traffic_;
  nccl::Library nccl_library_;
  AllFacts facts_;
  RouteChoice choice_;
  std::string report_;
  std::optional<NcclRoute> nccl_;
  std::optional<StagedRoute> staged_;
};

}  // namespace xrun::worker
