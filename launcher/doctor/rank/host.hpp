// A host as a rank sees it: versions, limits, libraries and GPUs.
#pragma once

#include <glob.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>

#include "launcher/doctor/rank/cuda.hpp"
#include "launcher/doctor/rank/tell.hpp"
#include "scheduler_adapters/gpu_grant.hpp"

namespace xrun::doctor {

inline void tell_limit(const char* key, decltype(RLIMIT_NOFILE) resource) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0) fail_with_errno("cannot read a limit");
  tell(key, limit.rlim_cur == RLIM_INFINITY ? "unlimited" : std::to_string(limit.rlim_cur));
}

inline void examine_system() {
  tell("xrun", XRUN_VERSION);
  utsname system{};
  uname(&system);
  char c_library[64] = "an unknown C library";
  confstr(_CS_GNU_LIBC_VERSION, c_library, sizeof c_library);
  tell("system",
       fmt::format("{} {} {}, {}", +system.sysname, +system.release, +system.machine, +c_library));
  tell_limit("memlock", RLIMIT_MEMLOCK);
  tell_limit("open files", RLIMIT_NOFILE);

  struct statvfs shm {};
  if (access("/dev/shm", W_OK) == 0 && statvfs("/dev/shm", &shm) == 0) {
    const bool bounded = shm.f_blocks > 0;
    tell("shm size", bounded ? std::to_string(shm.f_blocks * shm.f_frsize) : "unlimited");
    tell("shm free", bounded ? std::to_string(shm.f_bavail * shm.f_frsize) : "unlimited");
  } else {
    tell("shm error", errno_text(errno));
  }

  glob_t devices{};
  glob("/sys/class/infiniband/*", 0, nullptr, &devices);
  for (size_t i = 0; i < devices.gl_pathc; ++i) {
    tell("rdma", std::string(split(devices.gl_pathv[i], '/').back()));
  }
  globfree(&devices);
}

// Nothing if the loader finds no such file. Throws if it finds one that cannot be loaded.
inline std::optional<SharedLibrary> open_if_present(const std::string& file) {
  try {
    return SharedLibrary::open(file);
  } catch (const Error& error) {
    const std::string absent = file + ": cannot open shared object file: No such file";
    if (std::string_view(error.what()).find(absent) == std::string::npos) throw;
    return std::nullopt;
  }
}

// Tells the version and path of the first of the files that is there.
template <typename Function>
void examine_library(const std::string& name, const std::vector<std::string>& files,
                     const char* symbol, std::string (*version_from)(Function*)) {
  for (const std::string& file : files) {
    const std::optional<SharedLibrary> library = open_if_present(file);
    if (!library) continue;
    Function* function = nullptr;
    if (!library->find(symbol, function)) fail("{} lacks {}", file, symbol);
    const std::string path = real_path(file_holding(reinterpret_cast<void*>(function)));
    return tell(name, fmt::format("{} ({})", version_from(function), path));
  }
  tell(name, "not found");
}

inline std::string cuda_version(int (*get)(int*)) {
  int version = 0;
  if (get(&version) != 0) return "of unknown version";
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

inline std::string nccl_version(int (*get)(int*)) {
  int version = 0;
  get(&version);
  const int major = version < 10000 ? 1000 : 10000;
  return fmt::format("{}.{}.{}", version / major, version % major / 100, version % 100);
}

// "OpenPMIx 4.2.2 (PMIx Standard: ...)" is cut to its number.
inline std::string worded_version(const char* (*get)()) {
  std::string_view text = get();
  text.remove_prefix(std::min(text.find_first_of("0123456789"), text.size()));
  return std::string(text.substr(0, text.find(' ')));
}

inline void examine_gpus() {
  const Environment environment = current_environment();
  const auto* const list = std::ranges::find_if(
      gpu_list_variables,
      [&](const GpuListVariable& each) { return environment.contains(each.name); });
  const bool for_cuda = list == std::end(gpu_list_variables) || NodeGpus{list->source}.binds_cuda();
  if (environment.contains("XRUN_GPU") && for_cuda) {
    const std::string granted = lookup(environment, "CUDA_VISIBLE_DEVICES").value_or("");
    tell("GPUs given", std::to_string(split(granted, ',').size()));
  }
  const std::optional<SharedLibrary> library = open_if_present(Cuda::file);
  if (!library) {
    tell("GPUs found", "0");
    return tell("GPUs", "none");
  }
  const Cuda cuda = Cuda::from(*library);
  int count = 0;
  if (const int started = cuda.init(0); started != Cuda::no_device) {
    cuda.check(started, "start");
    cuda.check(cuda.count_devices(&count), "count the GPUs");
  }
  std::map<std::string, int> models;
  std::vector<std::string> apart;
  for (int gpu = 0; gpu < count; ++gpu) {
    char name[256] = {};
    cuda.check(cuda.get_name(name, sizeof name - 1, cuda.device(gpu)), "name the GPU");
    ++models[name];
    std::vector<int> strangers;
    for (int peer = gpu + 1; peer < count; ++peer) {
      int possible = 0;
      cuda.check(cuda.can_access_peer(&possible, cuda.device(gpu), cuda.device(peer)),
                 "ask about peer access");
      if (possible == 0) strangers.push_back(peer);
    }
    if (!strangers.empty()) apart.push_back(fmt::format("{} and {}", gpu, fold_numbers(strangers)));
  }
  std::vector<std::string> kinds;
  kinds.reserve(models.size());
  for (const auto& [name, number] : models) kinds.push_back(fmt::format("{} x {}", number, name));
  tell("GPUs found", std::to_string(count));
  tell("GPUs", count == 0 ? "none" : join(kinds, ", "));
  if (count > 1) tell("no peer access", join(apart, "; "));
}

}  // namespace xrun::doctor
