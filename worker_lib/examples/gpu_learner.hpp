// The same steps on a GPU. The kernels and the allreduce are queued on one stream, and the host
// waits only when it wants the weights.
#pragma once

#include <cstdint>

#include "cuda_driver.hpp"
#include "learner.hpp"

// kernels.cu, as nvcc compiled it.
asm(".pushsection .rodata\n.balign 16\ntrain_kernels: .incbin \"" TRAIN_KERNELS "\"\n.popsection");
extern "C" [[gnu::visibility("hidden")]] const char train_kernels[];

namespace example {

// What it takes from the driver is given back when the process ends.
class GpuLearner : public Learner {
 public:
  GpuLearner(xrun::Communicator& comm, const Progress& start)
      : comm_(comm), name_(use_gpu(comm.gpu(), comm.local_rank())) {
    CUmodule module = nullptr;
    CUDA(cuModuleLoadData, &module, train_kernels);
    CUDA(cuModuleGetFunction, &add_gradients_, module, "add_gradients");
    CUDA(cuModuleGetFunction, &update_weights_, module, "update_weights");
    CUDA(cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING);
    weights_ = upload(start.weights);
    velocity_ = upload(start.velocity);
    gradient_ = upload(std::vector<float>(weight_count));
  }

  std::string device() const override { return "gpu (" + name_ + ")"; }

  void step(uint64_t first) override {
    launch(add_gradients_, batch_size, weights_, gradient_, first, comm_.rank(), comm_.size());
    comm_.allreduce(std::span(gradient_, weight_count), XRUN_SUM, stream_);
    launch(update_weights_, weight_count, weights_, velocity_, gradient_);
  }

  std::vector<float> weights() override { return download(weights_); }
  std::vector<float> velocity() override { return download(velocity_); }

 private:
  static constexpr size_t bytes = weight_count * sizeof(float);

  std::vector<float> download(const float* values) {
    comm_.wait(stream_);  // unlike cuStreamSynchronize, it reports a failed allreduce
    std::vector<float> copy(weight_count);
    CUDA(cuMemcpyDtoH, copy.data(), address_of(values), bytes);
    return copy;
  }

  float* upload(const std::vector<float>& values) {
    CUdeviceptr address = 0;
    CUDA(cuMemAlloc, &address, bytes);
    CUDA(cuMemcpyHtoDAsync, address, values.data(), bytes, stream_);
    CUDA(cuStreamSynchronize, stream_);
    return reinterpret_cast<float*>(address);  // NOLINT(performance-no-int-to-ptr)
  }

  void launch(CUfunction kernel, int threads, auto... arguments) {
    constexpr int block = 64;
    void* pointers[] = {static_cast<void*>(&arguments)...};
    CUDA(cuLaunchKernel, kernel, (threads + block - 1) / block, 1, 1, block, 1, 1, 0, stream_,
         pointers, nullptr);
  }

  xrun::Communicator& comm_;
  std::string name_;
  CUfunction add_gradients_ = nullptr;
  CUfunction update_weights_ = nullptr;
  CUstream stream_ = nullptr;
  float* weights_ = nullptr;
  float* velocity_ = nullptr;
  float* gradient_ = nullptr;
};

}  // namespace example
