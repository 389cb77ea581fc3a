// Modules and launches. A fatbin is taken to be train's, whose source is compiled here for the CPU.
// PTX is interpreted. A grid's threads run one after another.
#include <cstring>
#include <deque>
#include <tuple>

#include "ptx.hpp"

namespace {
thread_local struct { unsigned x; } blockIdx, blockDim, threadIdx;
}  // namespace

#define __global__
#include "kernels.cu"  // NOLINT(bugprone-suspicious-include)

using namespace stand_in;

struct CUfunc_st {
  CUmodule module;
  std::function<std::function<void()>(ptx::Grid, void** arguments)> bind;
};

struct CUmod_st {
  CUcontext context;
  std::map<std::string, CUfunc_st> functions;
  bool unloaded = false;
};

namespace {

template <typename T>
T read_argument(void* const argument) {
  T value = *static_cast<T*>(argument);
  if constexpr (std::is_pointer_v<T>) {
    value = reinterpret_cast<T>(device_bytes(value, sizeof *value, current_context()->device));
    require(value, CUDA_ERROR_ILLEGAL_ADDRESS);
  }
  return value;
}

template <typename... Parameters>
std::function<void()> with_arguments(void (*kernel)(Parameters...), void** arguments) {
  const auto next = [&] { return *arguments++; };
  const std::tuple values{read_argument<Parameters>(next())...};
  return [=] { std::apply(kernel, values); };
}

template <auto kernel>
std::function<void()> bind_compiled(ptx::Grid grid, void** arguments) {
  require(grid.rows == 1);
  return [grid, thread = with_arguments(kernel, arguments)] {
    blockDim.x = grid.threads;
    for (blockIdx.x = 0; blockIdx.x < grid.blocks; ++blockIdx.x) {
      for (threadIdx.x = 0; threadIdx.x < grid.threads; ++threadIdx.x) thread();
    }
  };
}

CUmodule live(CUmodule module) {
  require(module && !module->unloaded, CUDA_ERROR_INVALID_HANDLE);
  return module;
}

auto& modules = *new std::deque<CUmod_st>;

}  // namespace

CUresult cuModuleLoadData(CUmodule* result, const void* image) {
  return call_in_context([&] {
    refuse_beside_capture();
    CUmodule module = *result = &modules.emplace_back(CUmod_st{current_context()});
    constexpr uint32_t fatbin_magic = 0xba55ed50;
    if (std::memcmp(image, &fatbin_magic, sizeof fatbin_magic) == 0) {
      module->functions = {{"add_gradients", {module, bind_compiled<add_gradients>}},
                           {"update_weights", {module, bind_compiled<update_weights>}}};
      return;
    }
    const std::string text = static_cast<const char*>(image);
    require(text.starts_with(".version"), CUDA_ERROR_INVALID_IMAGE);
    require(!knob("CUDA_DISABLE_PTX_JIT", 0), CUDA_ERROR_JIT_COMPILATION_DISABLED);
    for (const auto& [name, kernel] : ptx::parse(text))
      module->functions[name] = {module, std::bind_front(ptx::bind, kernel)};
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return call_in_context([&] {
    refuse_beside_capture();
    live(module)->unloaded = true;
    synchronise_exclusively(module->context);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return call_in_context([&] {
    require(live(module)->functions.contains(name), CUDA_ERROR_NOT_FOUND);
    *function = &module->functions[name];
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** arguments, void** extra) {
  return call_in_context([&] {
    require(live(function->module)->context == context_of(stream), CUDA_ERROR_INVALID_HANDLE);
    require(blocks > 0 && grid_y > 0 && grid_y <= 65535 && threads > 0 && threads <= 1024);
    require(grid_z * block_y * block_z == 1 && shared_bytes == 0 && !extra);
    enqueue(stream, function->bind({blocks, grid_y, threads}, arguments));
  });
}
