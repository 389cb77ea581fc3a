#pragma once

#include "worker_lib/gpu/deferred_checks.hpp"
#include "worker_lib/gpu/nccl_communicator.hpp"

namespace xrun::worker {

// Keeps the NCCL route's deadlines, and aborts NCCL when anything fails: the caller may be inside a
// stream synchronise by then. Any CUDA call can block until that abort, even a query. So the thread
// that does this makes none, and a second one asks CUDA which work has finished.
class NcclWatchdog {
 public:
  enum class Stage : uint8_t {
    connecting,
    connecting_in_capture,
    queuing,
    queued,
    awaiting_stream
  };

  // While it lives, the caller is at this stage. Its deadline runs once earlier work has finished.
  class Step {
   public:
    Step(NcclWatchdog& watchdog, Stage stage, const Signature& call = {});
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;
    ~Step();

   private:
    NcclWatchdog& watchdog_;
  };

  NcclWatchdog(const CommContext& context, const Device& device, NcclCommunicator& nccl,
               DeferredChecks* checks_or_null);
  // Waits for a query that is under way, so NCCL must be aborted or idle by then.
  ~NcclWatchdog();

  void start();
  // After this it aborts nothing.
  void stop();

  // The call's work is the last on the stream. This needs a Device::Scope.
  void watch(const Signature& call, cuda::Stream stream);
  bool has_unfinished_work();

 private:
  struct Item {
    uint64_t number = 0;
    Stage stage{};
    Signature call;
  };
  struct Queued {
    Item item;
    Event end;
  };

  void repeat(const std::function<void()>& look);
  std::optional<Item> oldest();
  Event spare_event();

  void keep_deadlines();
  void check_deadline(const Item& item, StallDetector& detector) const;

  void follow_progress();
  void retire_finished_work();
  std::optional<int> departed_peer(const Item& item) const;

  const CommContext& context_;
  const Device& device_;
  NcclCommunicator& nccl_;
  DeferredChecks* checks_;

  std::mutex mutex_;  // never held in a call to CUDA or NCCL
  std::condition_variable stop_wanted_;
  bool stopping_ = false;
  uint64_t items_ = 0;
  std::deque<Queued> queue_;
  std::optional<Item> step_;
  std::vector<Event> spare_events_;

  std::thread deadline_thread_;
  std::thread progress_thread_;
};

}  // namespace xrun::worker
