#include "worker_lib/api/batch.hpp"

#include "worker_lib/core/arguments.hpp"

namespace xrun::worker {

void Batch::add(Call call, const Memory& its_memory, cuda::Stream its_stream) {
  call.signature.on_gpu = its_memory.is_on_gpu();
  if (its_memory.is_on_gpu() && reinterpret_cast<uintptr_t>(its_stream) == cuda::stream_legacy)
    its_stream = nullptr;
  if (its_memory.is_on_gpu() && is_message(call.signature.kind) &&
      call.signature.root == Signature::any_rank) {
    refuse("a receive from any rank works only on host memory");
  }
  if (!call.is_empty()) {
    if (has_data && its_memory.is_on_gpu() != memory.is_on_gpu())
      refuse("a group's buffers must be all in host memory, or all on the GPU");
    const bool follows_stream = its_memory.is_on_gpu() ||
                                (its_memory.kind == Memory::Kind::pinned && its_stream != nullptr);
    const bool has_stream = memory.is_on_gpu() || stream != nullptr;
    if (follows_stream && has_stream && its_stream != stream)
      refuse("a group's calls must all use one stream");
    if (has_data && are_on_two_gpus(its_memory, memory))
      refuse("a group's buffers must be all on one GPU");
    if (!has_data || its_memory.kind > memory.kind) memory = its_memory;
    if (follows_stream) stream = its_stream;
    has_data = true;
  }
  (is_message(call.signature.kind) ? messages : collectives).push_back(std::move(call));
}

}  // namespace xrun::worker
