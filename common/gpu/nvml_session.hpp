#pragma once

#include <optional>
#include <string>

#include "common/gpu/nvml_api.h"
#include "common/os/shared_library.hpp"

namespace xrun {

// NVML, initialised while this lives, if it can be. CUDA is never initialised.
class NvmlSession {
 public:
  static constexpr const char* file = "libnvidia-ml.so.1";

  NvmlSession();
  NvmlSession(const NvmlSession&) = delete;
  NvmlSession& operator=(const NvmlSession&) = delete;
  ~NvmlSession();

  // If initialising failed, every call gives that error. An old driver lacks some functions.
  template <typename Function, typename... Arguments>
  nvmlReturn_t call(const char* name, Arguments... arguments) const {
    if (!library_ || initialised_ != NVML_SUCCESS) return initialised_;
    Function* function = nullptr;
    if (!library_->find(name, function)) return NVML_ERROR_FUNCTION_NOT_FOUND;
    return function(arguments...);
  }

  // "GPU is lost, NVML error 15".
  std::string describe(nvmlReturn_t error) const;

 private:
  std::optional<SharedLibrary> library_;
  nvmlReturn_t initialised_ = NVML_SUCCESS;
};

#define NVML_CALL(session, name, ...) \
  (session).call<decltype(name)>(#name __VA_OPT__(, ) __VA_ARGS__)

}  // namespace xrun
