#include "common/gpu/nvml_session.hpp"

#include "common/error.hpp"

namespace xrun {

NvmlSession::NvmlSession() {
  try {
    library_ = SharedLibrary::open(file);
    initialised_ = NVML_CALL(*this, nvmlInit_v2);
  } catch (const Error&) {
    initialised_ = NVML_ERROR_LIBRARY_NOT_FOUND;
  }
}

NvmlSession::~NvmlSession() { NVML_CALL(*this, nvmlShutdown); }

std::string NvmlSession::describe(nvmlReturn_t error) const {
  decltype(nvmlErrorString)* to_text = nullptr;
  const char* text =
      library_ && library_->find("nvmlErrorString", to_text) ? to_text(error) : nullptr;
  return fmt::format("{}NVML error {}", text != nullptr ? text + std::string(", ") : "", error);
}

}  // namespace xrun
