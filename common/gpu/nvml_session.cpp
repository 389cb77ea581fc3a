#include "common/gpu/nvml_session.hpp"

#include <fmt/core.h>

namespace xrun {

NvmlSession::NvmlSession() : library_(SharedLibrary::open_if_possible(file)) {
  initialised_ = library_ ? NVML_CALL(*this, nvmlInit_v2) : NVML_ERROR_LIBRARY_NOT_FOUND;
}

NvmlSession::~NvmlSession() { NVML_CALL(*this, nvmlShutdown); }

std::string NvmlSession::describe(nvmlReturn_t error) const {
  decltype(nvmlErrorString)* to_text = nullptr;
  const char* text =
      library_ && library_->find("nvmlErrorString", to_text) ? to_text(error) : nullptr;
  return fmt::format("{}NVML error {}", text != nullptr ? text + std::string(", ") : "", error);
}

}  // namespace xrun
