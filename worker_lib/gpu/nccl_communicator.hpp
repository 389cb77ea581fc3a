#pragma once

#include "worker_lib/gpu/nccl_shutdown.hpp"

namespace xrun::worker {

// A non-blocking NCCL communicator. One thread makes calls, within a Device::Scope, while another
// may check on it and abort it.
class NcclCommunicator {
 public:
  NcclCommunicator(const CommContext& context, std::shared_ptr<const Device> device,
                   nccl::Library library);

  // Every rank passes the id through the rendezvous, and begins NCCL's start-up.
  void begin();
  void await_start(const Signature& first_call);
  // Returns once the work is on the stream. The caller sees to a deadline.
  void enqueue(const Call& call, cuda::Stream stream);
  void note_capture() { in_a_graph_ = true; }
  bool is_in_a_graph() const { return in_a_graph_; }

  // Throws if NCCL has met an error in the background.
  void check();
  // Ends queued work, so that the stream moves on. It makes no CUDA call.
  void abort();
  // Once all work is done.
  void close(std::function<void()> afterwards);

 private:
  nccl::Result submit(const Call& call, cuda::Stream stream, nccl::Comm comm) const;
  nccl::Result use(const std::function<nccl::Result(nccl::Comm)>& action);
  bool has_settled();
  void await_settled();
  void check(nccl::Result result) const;

  const CommContext& context_;
  std::shared_ptr<const Device> device_;
  nccl::Library library_;
  std::atomic<bool> in_a_graph_ = false;
  NcclShutdown shutdown_;
  std::timed_mutex in_nccl_;
  std::atomic<nccl::Comm> comm_ = nullptr;
};

}  // namespace xrun::worker
