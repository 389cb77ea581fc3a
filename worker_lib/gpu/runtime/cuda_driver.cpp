#include "worker_lib/gpu/runtime/cuda_driver.hpp"

#include "common/error.hpp"
#include "common/os/shared_library.hpp"

namespace xrun::worker::cuda {
namespace {

constexpr const char* library_name = "libcuda.so.1";

}  // namespace

void Driver::check(Result result, const char* action) const {
  if (result == success) return;
  const char* reason = nullptr;
  if (get_error_string(result, &reason) != success) reason = "unknown error";
  fail(Cause::cuda, "CUDA cannot {}: {} (error {})", action, reason, result);
}

int Driver::device_count() const {
  int count = 0;
  check(count_devices(&count), "count the GPUs");
  return count;
}

bool Driver::is_gone() const {
  int count = 0;
  return count_devices(&count) == deinitialized;
}

const Driver* LazyDriver::if_loaded() {
  if (driver_) return &*driver_;
  const uint64_t libraries = libraries_loaded_so_far();
  if (std::exchange(libraries_seen_, libraries) == libraries) return nullptr;
  const std::optional<SharedLibrary> library = SharedLibrary::open_if_loaded(library_name);
  if (!library) return nullptr;
  Driver driver;
  driver.missing = library->fill(driver);
  if (!driver.get_pointer_attributes || !driver.count_devices || !driver.get_error_string) {
    return nullptr;
  }
  return &driver_.emplace(driver);
}

const Driver& LazyDriver::load() {
  try {
    SharedLibrary::open(library_name);
  } catch (const Error& error) {
    fail(Cause::cuda, "there is no CUDA driver: {}", error.what());
  }
  const Driver* driver = if_loaded();
  if (driver == nullptr || driver->init == nullptr)
    fail(Cause::cuda, "{} is not a CUDA driver", library_name);
  driver->check(driver->init(0), "start");
  return *driver;
}

}  // namespace xrun::worker::cuda
