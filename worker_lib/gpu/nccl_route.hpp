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

  // With `whole`, every rank of that one calls this or split_without_part().
  void start(const Signature& first_call, NcclRoute* whole = nullptr);
  void split_without_part(const Signature& call);

  // Whether a blocking call may be queued before it is compared.
  bool defers_checks() const { return defers_checks_ && watchdog_.calls_watched() > 0; }
  // Before run(), if compare() is to come later.
  void defer(const Signature& signature) { watchdog_.note_deferred(signature); }
  // On whichever thread has the host route. It needs no Scope.
  void compare(const Signature& signature, std::span<const Call> calls);
  void run(const Signature& signature, std::span<const Call> calls, cuda::Stream stream,
           bool capturing);

  // Runs a wait for a stream under the watchdog's deadlines. It needs none of its own.
  void watch_wait(const std::function<void()>& wait);
  // Once all calls are compared.
  void await_all_work();
  void check() { nccl_.check(); }
  // After await_all_work().
  void close();

 private:
  void load_average(const Signature& first_call);
  void await_own_work();
  NcclWatchdog::Stage first_stage_of(std::span<const Call> calls, bool capturing);
  void enqueue(std::span<const Call> calls, cuda::Stream stream);
  void enqueue_directly(std::span<const Call> calls, cuda::Stream stream);

  const CommContext& context_;
  const Device& device_;
  bool connects_lazily_;
  bool defers_checks_;
  size_t piece_floats_;
  NcclCommunicator nccl_;
  OwnStream side_stream_;
  Event handover_;
  std::shared_ptr<GpuAverage> average_;
  std::string why_no_average_;  // until it has been said
  // The kind, type, operation and count of recent calls. NCCL picks its algorithm by these.
  std::set<std::tuple<Kind, int, int, uint64_t>> shapes_;
  NcclWatchdog watchdog_;
};

}  // namespace xrun::worker
