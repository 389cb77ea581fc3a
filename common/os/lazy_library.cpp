#include "common/os/lazy_library.hpp"

#include <string>
#include <vector>

#include "common/error.hpp"
#include "common/os/shared_library.hpp"

namespace xrun {
namespace {

struct LibraryFile {
  const char* soname;
  const char* folder_at_build;
};

// In the order of LazyLibrary.
constexpr LibraryFile library_files[] = {XRUN_LAZY_FILES};

// A program's RPATH leads to the bundled copies. libxrun has none, so that they displace nothing in
// the program around it, and turns to them only when the system has no such library.
std::vector<std::string> other_folders(const LibraryFile& file) {
  const std::string self = file_holding(library_files);
  const size_t name = self.rfind("/libxrun.so");
  if (name == std::string::npos) return {file.folder_at_build};
  return {self.substr(0, name) + "/xrun", file.folder_at_build};
}

// The loader's own search comes first, so that a bundled copy or LD_LIBRARY_PATH wins.
SharedLibrary open_lazy_library(const LibraryFile& file) {
  try {
    return SharedLibrary::open(file.soname);
  } catch (const Error& by_name) {
    for (const std::string& folder : other_folders(file)) {
      try {
        return SharedLibrary::open(fmt::format("{}/{}", folder, file.soname));
      } catch (const Error&) {
      }
    }
    fail("cannot load {}", by_name.what());
  }
}

}  // namespace

void* find_lazy_symbol(LazyLibrary library, const char* symbol) {
  const LibraryFile& file = library_files[static_cast<size_t>(library)];
  void* address = nullptr;
  if (!open_lazy_library(file).find(symbol, address)) {
    fail("{} has no {}; it is older than the one xrun was built with", file.soname, symbol);
  }
  return address;
}

}  // namespace xrun
