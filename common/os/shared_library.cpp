#include "common/os/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include "common/error.hpp"

namespace xrun {

SharedLibrary SharedLibrary::open(const std::string& name) {
  const std::optional<SharedLibrary> library = open_if_possible(name);
  if (!library) fail("{}", dlerror());
  return *library;
}

std::optional<SharedLibrary> SharedLibrary::open_if_possible(const std::string& name) {
  void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  return handle != nullptr ? std::optional(SharedLibrary(handle)) : std::nullopt;
}

std::optional<SharedLibrary> SharedLibrary::open_if_loaded(const std::string& name) {
  if (void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD)) return SharedLibrary(handle);
  dlerror();
  return std::nullopt;
}

std::optional<SharedLibrary> SharedLibrary::find_loaded(const char* symbol) {
  // Not inside dl_iterate_phdr, where dlopen could deadlock with another thread's.
  for (const std::string& path : loaded_libraries()) {
    void* handle = dlopen(path.empty() ? nullptr : path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (handle == nullptr) continue;
    if (dlsym(handle, symbol) != nullptr) return SharedLibrary(handle);
    dlclose(handle);
  }
  dlerror();  // the program's next call must not see our misses
  return std::nullopt;
}

void* SharedLibrary::address_of(const char* symbol) const { return dlsym(handle_, symbol); }

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* found) {
        static_cast<std::vector<std::string>*>(found)->emplace_back(object->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

uint64_t libraries_loaded_so_far() {
  uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* result) {
        *static_cast<uint64_t*>(result) = object->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

std::string file_holding(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 && info.dli_fname != nullptr ? info.dli_fname : "?";
}

}  // namespace xrun
