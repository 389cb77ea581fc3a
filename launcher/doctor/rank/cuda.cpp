#include "launcher/doctor/rank/cuda.hpp"

namespace xrun::doctor {

Cuda Cuda::from(const SharedLibrary& library) {
  Cuda cuda{};
  if (const char* missing = library.fill(cuda)) fail("{} lacks {}", file, missing);
  return cuda;
}

void Cuda::check(int result, const char* action) const {
  if (result == 0) return;
  const char* reason = nullptr;
  if (get_error_string(result, &reason) != 0) reason = "unknown error";
  fail(Cause::cuda, "CUDA cannot {}: {} (error {})", action, reason, result);
}

int Cuda::device(int ordinal) const {
  int handle = 0;
  check(get_device(&handle, ordinal), "find the GPU");
  return handle;
}

}  // namespace xrun::doctor
