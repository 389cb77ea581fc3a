#include "worker_lib/gpu/runtime/gpu_average.hpp"

#include <bit>
#include <utility>

#include "worker_lib/core/span.hpp"

namespace xrun::worker {
namespace {

constexpr size_t smallest_workspace = 1 << 20;

}  // namespace

GpuAverage::GpuAverage(const cuda::Driver& driver, int rank, int ranks, size_t piece_floats)
    : driver_(driver), rank_(rank), ranks_(ranks), piece_floats_(piece_floats) {
  const HarmlessToCaptures harmless(driver_);
  driver_.check(driver_.load_module(&module_, average_kernels::ptx().c_str()),
                "load libxrun's kernels");
  for (size_t i = 0; i < kernels_.size(); ++i) {
    driver_.check(driver_.get_function(&kernels_[i], module_, average_kernels::names[i]),
                  "find one of libxrun's kernels");
  }
}

bool GpuAverage::is_for(const Signature& signature) {
  const int dtype = signature.dtype;
  return signature.op == XRUN_AVG && signature.count > 0 &&
         (dtype == XRUN_F16 || dtype == XRUN_BF16 || dtype == XRUN_F32 || dtype == XRUN_F64);
}

unsigned GpuAverage::blocks_of(const Call& call) const {
  return call.signature.kind == Kind::reduce_scatter ? ranks_ : 1;
}

void GpuAverage::run(std::span<const Call> calls, cuda::Stream stream, const Enqueue& enqueue) {
  const auto is_widened = [](const Call& call) {
    return is_for(call.signature) && call.signature.dtype == XRUN_F16;
  };
  Round round{stream, enqueue};
  for (const Call& call : calls) {
    if (is_widened(call)) round.room += even_piece(call.signature.count, 1) * blocks_of(call);
  }
  if (round.room > 0) {
    round.room = std::min(round.room, std::max(piece_floats_, size_t{64} * ranks_));
    round.workspace = &workspace_for(round.room * sizeof(float), stream);
    if (std::exchange(round.workspace->used, true)) round.workspace->last_use.hold_back(stream);
  }

  for (const Call& call : calls) {
    if (is_widened(call)) {
      add_in_floats(round, call);
      continue;
    }
    round.calls.push_back(call);
    if (!is_for(call.signature)) continue;
    round.calls.back().signature.op = XRUN_SUM;
    const int dtype = call.signature.dtype;
    const Kernel divide = dtype == XRUN_BF16  ? Kernel::divide_bf16
                          : dtype == XRUN_F32 ? Kernel::divide_f32
                                              : Kernel::divide_f64;
    if (call.out != nullptr)
      round.divisions.push_back({divide, call.out, call.out, call.signature.count});
  }
  finish(round);
  if (round.workspace != nullptr) round.workspace->last_use.record(stream);
}

void GpuAverage::add_in_floats(Round& round, const Call& call) {
  const size_t count = call.signature.count;
  const unsigned blocks = blocks_of(call);
  for (size_t done = 0; done < count;) {
    const size_t piece = std::min(largest_piece(round.room - round.used, blocks), count - done);
    if (piece == 0) {
      finish(round);
      continue;
    }
    char* floats = round.workspace->memory + round.used * sizeof(float);
    const size_t offset = done * call.element_bytes;
    Call& wide = round.calls.emplace_back(call);
    wide.signature.count = piece;
    wide.signature.dtype = XRUN_F32;
    wide.signature.op = XRUN_SUM;
    wide.element_bytes = sizeof(float);
    wide.in = floats;
    wide.out = floats + (blocks > 1 ? rank_ * wide.bytes() : 0);
    launch(Kernel::widen_f16, floats, call.in + offset, piece, round.stream, blocks, count);
    if (call.out != nullptr)
      round.divisions.push_back({Kernel::narrow_to_f16, call.out + offset, wide.out, piece});
    round.used += even_piece(piece, 1) * blocks;
    done += piece;
  }
}

void GpuAverage::finish(Round& round) {
  round.enqueue(std::exchange(round.calls, {}));
  for (const auto& [kernel, out, in, count] : std::exchange(round.divisions, {}))
    launch(kernel, out, in, count, round.stream);
  round.used = 0;
}

// None is freed before unload(), since that would wait for the GPU. Sizes are powers of two, so
// together they take less than twice the largest.
GpuAverage::Workspace& GpuAverage::workspace_for(size_t bytes, cuda::Stream stream) {
  int status = cuda::capture_status_none;
  uint64_t capture = 0;
  driver_.check(driver_.get_capture_info(stream, &status, &capture), "use the stream");
  const std::pair key(status == cuda::capture_status_none ? std::nullopt : std::optional(capture),
                      std::bit_ceil(std::max(bytes, smallest_workspace)));
  const auto found = workspaces_.lower_bound(key);
  if (found != workspaces_.end() && found->first.first == key.first) return found->second;

  const HarmlessToCaptures harmless(driver_);
  Event last_use(driver_);
  void* memory = nullptr;
  driver_.check(driver_.allocate(&memory, key.second), "allocate room for an f16 average");
  return workspaces_.emplace(key, Workspace{static_cast<char*>(memory), std::move(last_use)})
      .first->second;
}

void GpuAverage::launch(Kernel kernel, void* out, const void* in, uint64_t count,
                        cuda::Stream stream, unsigned rows, uint64_t stride) const {
  using namespace average_kernels;
  unsigned divisor = ranks_;
  void* arguments[] = {static_cast<void*>(&out), static_cast<void*>(&in), &count, &stride,
                       &divisor};
  const unsigned blocks = divide_up(count, threads_per_block * elements_per_thread);
  driver_.check(driver_.launch_kernel(kernels_[static_cast<size_t>(kernel)], blocks, rows, 1,
                                      threads_per_block, 1, 1, 0, stream, arguments, nullptr),
                "launch the kernel of an average");
}

void GpuAverage::unload() {
  for (const auto& [key, workspace] : workspaces_) driver_.free(workspace.memory);
  workspaces_.clear();
  driver_.unload_module(module_);
}

}  // namespace xrun::worker
