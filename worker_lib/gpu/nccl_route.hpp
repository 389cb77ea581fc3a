#pragma once

#include <set>

#include "worker_lib/gpu/nccl_watchdog.hpp"
#include "worker_lib/gpu/routing/route_choice.hpp"
#include "worker_lib/gpu/runtime/gpu_average.hpp"

namespace xrun::worker {

// GPU collectives through NCCL. It is made and used within a Device::Scope.
class NcclRoute {
 public:
  NcclRoute(const CommContext& context, const std::shared_ptr<const Device>& device,
            const nccl::Library& library, const RouteChoice& choice);
  ~NcclRoute();

  void start(const Signature& first_call);
  void run(const Call& call, cuda::Stream stream, bool capturing);

  // Before the caller uses the host route, or takes it that the calls so far agree.
  void await_checks();
  // Runs a wait for a stream under the watchdog's deadlines. It needs none of its own.
  void watch_wait(const std::function<void()>& wait);
  void await_all_work();
  void check() { nccl_.check(); }
  // After await_all_work().
  void close();

 private:
  void load_average(const Signature& first_call);
  NcclWatchdog::Stage first_stage_of(Signature call, bool capturing);
  void enqueue(const Call& call, cuda::Stream stream);
  void enqueue_directly(const Call& call, cuda::Stream stream);

  const CommContext& context_;
  const Device& device_;
  bool connects_lazily_;
  size_t piece_floats_;
  NcclCommunicator nccl_;
  std::unique_ptr<DeferredChecks> checks_;
  OwnStream side_stream_;
  Event handover_;
  std::shared_ptr<GpuAverage> average_;
  std::string why_no_average_;  // until it has been said
  // The kind, type, operation and count of recent calls. NCCL picks its algorithm by these.
  std::set<std::tuple<Kind, int, int, uint64_t>> shapes_;
  uint64_t last_queued_ = 0;  // the call's number
  NcclWatchdog watchdog_;
};

}  // namespace xrun::worker
