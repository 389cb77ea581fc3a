#include "worker_lib/gpu/runtime/nccl_library.hpp"

#include <mutex>

#include "common/error.hpp"
#include "common/os/shared_library.hpp"
#include "common/text/text.hpp"
#include "worker_lib/gpu/runtime/nccl_search.hpp"

namespace xrun::worker::nccl {
namespace {

Library read_functions(const SharedLibrary& file, const std::string& name) {
  Library library;
  const char* missing = file.fill(library);
  if (library.get_version == nullptr) fail("{} is not NCCL", name);
  library.get_version(&library.version);
  library.path = file_holding(reinterpret_cast<void*>(library.get_version));
  if (library.version < oldest_version) {
    fail("{} is version {}, which is too old", library.path, version_text(library.version));
  }
  if (missing != nullptr) fail("{} lacks {}", library.path, missing);
  return library;
}

Library open_file(const std::string& name) {
  return read_functions(SharedLibrary::open(name), name);
}

Library search(const Environment& environment, int driver_version) {
  std::optional<SharedLibrary> loaded = SharedLibrary::open_if_loaded(library_name);
  // Some wheels rename it, and some builds of PyTorch link it in.
  if (!loaded) loaded = SharedLibrary::find_loaded("ncclGetVersion");
  if (loaded) return read_functions(*loaded, library_name);

  std::vector<std::string> problems;
  try {
    return open_file(library_name);
  } catch (const Error& error) {
    problems.emplace_back(error.what());
  }
  for (const Wheel& wheel : find_wheels(environment)) {
    try {
      if (wheel.cuda_major > driver_version / 1000)
        fail("{} needs a driver for CUDA {}", wheel.library, wheel.cuda_major);
      return open_file(wheel.library);
    } catch (const Error& error) {
      problems.emplace_back(error.what());
    }
  }
  fail("{}", join(problems, "; "));
}

}  // namespace

Library open_library(const Environment& environment, int driver_version) {
  if (const std::string chosen = lookup(environment, library_variable).value_or("");
      !chosen.empty()) {
    try {
      return open_file(chosen);
    } catch (const Error& error) {
      fail("{}: {}", library_variable, error.what());
    }
  }
  // A second search would take a file that the first has rejected for the program's own.
  static std::mutex mutex;
  static std::optional<Library> found;
  const std::lock_guard lock(mutex);
  if (!found) found = search(environment, driver_version);
  return *found;
}

Result Library::state_of(Comm comm) const {
  Result state = success;
  const Result asked = get_state(comm, &state);
  return asked == success ? state : asked;
}

std::string version_text(int version) {
  const int major = version < 10000 ? 1000 : 10000;  // 2.9 made room for a second digit
  return fmt::format("{}.{}.{}", version / major, version % major / 100, version % 100);
}

}  // namespace xrun::worker::nccl
