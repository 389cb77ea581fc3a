#pragma once

#include <algorithm>
#include <future>

#include "worker_lib/api/batch.hpp"
#include "worker_lib/api/call_queue.hpp"
#include "worker_lib/api/job.hpp"
#include "worker_lib/gpu/gpu_dispatcher.hpp"
#include "worker_lib/gpu/gpu_messenger.hpp"

namespace xrun::worker {

// What an asynchronous call waits for.
struct Request {
  std::shared_ptr<CallQueue::Task> task;
  std::vector<std::shared_ptr<Message>> messages;
  std::vector<std::shared_ptr<GpuMessage>> gpu_messages;

  bool has_succeeded() const {
    return (!task || (task->is_done && !task->has_failed)) &&
           std::ranges::all_of(messages, &Message::is_done) &&
           std::ranges::all_of(gpu_messages, &GpuMessage::is_done);
  }
};

// What an xrun_comm is. Its calls throw Aborted, and go on doing so after the first time.
class Communicator {
 public:
  // Waits for all ranks.
  Communicator(const Environment& environment, std::optional<Duration> stall_timeout);
  // Waits for nobody.
  Communicator(std::shared_ptr<Job> job, World part);

  const std::shared_ptr<Job>& job() const { return job_; }
  const World& world() const { return world_; }

  // Null for XRUN_NO_COLOR.
  std::shared_ptr<Communicator> split(int color, int key);
  std::shared_ptr<Communicator> subset(std::span<const int> ranks);

  // Within a group, it only takes note.
  void run(Call& call, cuda::Stream stream);
  Request start(Call call, cuda::Stream stream);
  void open_group();
  Request close_group(bool waits);
  void cancel_group();
  // Any thread. They leave the buffers to the caller, even if they throw.
  void await(const Request& request);
  bool test(const Request& request);

  void wait(cuda::Stream stream);
  void start_gpu();
  // Refuses if it has not been started.
  GpuCollectives& gpu();
  // Waits for requests and queued GPU work. Throws only a failure that no call has thrown yet.
  void finish();
  // From finish() on, it throws why a request that is not done never will be.
  const std::shared_future<void>& ending() const { return ending_; }
  // Any thread.
  void abort(const std::string& reason);

 private:
  template <typename Body>
  void attempt(const Body& body);
  template <typename Body>
  void attempt_in_turn(const char* what, const Body& body);
  void add_routes();
  void refuse_in_group(const char* what) const;
  Batch::Mark leave_group();
  void add_to(Batch& batch, Call call, cuda::Stream stream);
  Request launch(Batch batch, bool waits);
  void post_messages(const Batch& batch, Request& request);
  void close_messengers();
  void end_requests();
  Signature number(std::span<const Call> calls);
  std::shared_ptr<CallQueue::Task> in_background(std::function<void()> work);
  // Null if nothing is left to wait for.
  std::shared_ptr<CallQueue::Task> launch_on_gpu(std::span<const Call> calls, cuda::Stream stream,
                                                 bool capturing, bool waits);
  void split_on_gpu(Communicator* part);
  void run_on_host(const Signature& signature, std::span<const Call> calls);

  std::shared_ptr<Job> job_;
  World world_;
  CallJournal journal_{job_->call_log, world_};
  // A world of one has none of these three.
  std::unique_ptr<ConnectedTransport> transport_;
  std::optional<HostRoute> host_;
  std::optional<Messenger> messenger_;
  std::optional<GpuDispatcher> gpu_;
  std::optional<GpuMessenger> gpu_messenger_;  // from the first such message
  uint64_t calls_ = 0;
  std::map<uint64_t, uint64_t> subsets_made_;  // by a digest of their ranks
  std::vector<Batch::Mark> open_groups_;       // where each began
  Batch group_;
  std::promise<void> end_;
  std::shared_future<void> ending_ = end_.get_future();
  CallQueue queue_{journal_};  // last, since its tasks use the rest
};

template <typename Body>
void Communicator::attempt(const Body& body) {
  job_->attempt([&] {
    job_->first_error.throw_if_happened();
    body();
  });
}

// For a call that no group can hold, and that comes after the asynchronous ones.
template <typename Body>
void Communicator::attempt_in_turn(const char* what, const Body& body) {
  refuse_in_group(what);
  attempt([&] {
    queue_.await_all();
    job_->first_error.throw_if_happened();
    body();
  });
}

}  // namespace xrun::worker
