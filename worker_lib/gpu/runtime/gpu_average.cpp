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
  return signature.op == XRUN_AVG &&
         (dtype == XRUN_F16 || dtype == XRUN_BF16 || dtype == XRUN_F32 || dtype == XRUN_F64);
}

void GpuAverage::run(const Call& call, cuda::Stream stream, const Sum& sum) {
  const int dtype = call.signature.dtype;
  if (dtype == XRUN_F16) return run_in_floats(call, stream, sum);
  Call total = call;
  total.signature.op = XRUN_SUM;
  sum(total);
  const Kernel divide = dtype == XRUN_BF16  ? Kernel::divide_bf16
                        : dtype == XRUN_F32 ? Kernel::divide_f32
                                            : Kernel::divide_f64;
  launch(divide, call.out, call.out, call.signature.count, stream);
}

void GpuAverage::run_in_floats(const Call& call, cuda::Stream stream, const Sum& sum) {
  const size_t count = call.signature.count;
  const bool scatters = call.signature.kind == Kind::reduce_scatter;
  const unsigned blocks = scatters ? ranks_ : 1;
  const size_t most = std::max<size_t>(largest_piece(piece_floats_, blocks), 64);
  Workspace& workspace = workspace_for(std::min(most, count) * blocks * sizeof(float), stream);
  if (std::exchange(workspace.used, true)) workspace.last_use.hold_back(stream);

  for (size_t done = 0; done < count; done += most) {
    const size_t piece = std::min(most, count - done);
    const size_t offset = done * call.element_bytes;
    Call wide = call;
    wide.signature.count = piece;
    wide.signature.dtype = XRUN_F32;
    wide.signature.op = XRUN_SUM;
    wide.element_bytes = sizeof(float);
    wide.in = workspace.memory;
    wide.out = workspace.memory + (scatters ? rank_ * wide.bytes() : 0);
    launch(Kernel::widen_f16, workspace.memory, call.in + offset, piece, stream, blocks, count);
    sum(wide);
    launch(Kernel::narrow_to_f16, call.out + offset, wide.out, piece, stream);
  }
  workspace.last_use.record(stream);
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
