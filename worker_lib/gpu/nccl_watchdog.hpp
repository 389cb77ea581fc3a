#pragma once

#include <condition_variable>
#include <deque>

#include "worker_lib/gpu/nccl_communicator.hpp"

namespace xrun::worker {

// Keeps the NCCL route's deadlines, and aborts NCCL when anything fails: the caller may be inside a
// stream synchronise by then. Any CUDA call can block until that abort, even a query. So the thread
// that does this makes none, and a second one asks CUDA which work has finished.
class NcclWatchdog {
 public:
  enum class Stage : uint8_t {
    starting,
    connecting,
    connecting_in_capture,
    queuing,
    queued,
    awaiting_stream
  };

  // While it lives, the caller is at this stage. Its deadline runs once earlier work has finished.
  class Step {
   public:
    Step(NcclWatchdog& watchdog, Stage stage, const Signature& call = {},
         bool needs_all_ranks = false);
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;
    ~Step();

   private:
    NcclWatchdog& watchdog_;
  };

  NcclWatchdog(const CommContext& context, const Device& device, NcclCommunicator& nccl);
  // Waits for a query that is under way, so NCCL must be aborted or idle by then.
  ~NcclWatchdog();

  void start();
  // After this it aborts nothing.
  void stop();

  // The work of the Step's call is the last on the stream. This needs a Device::Scope.
  void watch(cuda::Stream stream);
  bool has_unfinished_work();
  // What the rank publishes as its progress once that work is done.
  uint64_t calls_watched() const { return calls_watched_; }

  // A call is queued before ranks have compared it, and later they have.
  void note_deferred(const Signature& call) { last_deferred_ = call.sequence; }
  void note_compared(const Signature& call) { last_compared_ = call.sequence; }

 private:
  struct Item {
    uint64_t number = 0;
    Stage stage{};
    Signature call;
    bool needs_all_ranks = false;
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

  const CommContext& context_;
  const Device& device_;
  NcclCommunicator& nccl_;
  uint64_t calls_watched_ = 0;
  uint64_t calls_finished_ = 0;
  std::atomic<uint64_t> last_deferred_ = 0;
  std::atomic<uint64_t> last_compared_ = 0;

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
