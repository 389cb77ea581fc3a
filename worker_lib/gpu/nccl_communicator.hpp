#pragma once

#include "worker_lib/gpu/nccl_shutdown.hpp"

namespace xrun::worker {

// xrun's agent has done this already, but another launcher has not. It may set variables, so a
// thread of the program's calls it first.
void keep_nccl_on_proved_interface(const World& world);

// A non-blocking NCCL communicator. One thread makes calls, within a Device::Scope, while another
// may check on it and abort it.
class NcclCommunicator {
 public:
  NcclCommunicator(const CommContext& context, std::shared_ptr<const Device> device,
                   nccl::Library library);

  // The caller sees to the deadlines of these five.
  // Either begins NCCL's start-up, on every rank.
  void begin(const Signature& first_call);
  void begin_as_part_of(NcclCommunicator& whole);
  void await_settled();
  // For a rank that needs no part, while others of this communicator call begin_as_part_of().
  void split_without_part() { split(nccl::no_color, 0); }
  // Returns once the work is on the stream.
  void enqueue(std::span<const Call> calls, cuda::Stream stream);
  void note_capture() { in_a_graph_ = true; }
  bool is_in_a_graph() const { return in_a_graph_; }

  // Throws if NCCL has met an error in the background.
  void check();
  // Ends queued work, so that the stream moves on. It makes no CUDA call.
  void abort();
  // Once all work is done.
  void close(std::function<void()> afterwards);

 private:
  nccl::Comm split(int color, int key);
  Call place(const Call& call, cuda::Stream stream) const;
  nccl::Result submit(const Call& call, cuda::Stream stream, nccl::Comm comm) const;
  nccl::Result submit_blocks(const Call& call, int peer, cuda::Stream stream,
                             nccl::Comm comm) const;
  nccl::Result use(const std::function<nccl::Result(nccl::Comm)>& action);
  bool has_settled();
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
