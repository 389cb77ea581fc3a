#include "launcher/doctor/rank/host.hpp"

#include <algorithm>

#include <glob.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "common/text/text.hpp"
#include "launcher/doctor/rank/cuda.hpp"
#include "launcher/doctor/rank/output.hpp"
#include "scheduler_adapters/gpu_grant.hpp"
#include "worker_lib/gpu/runtime/nccl_search.hpp"

namespace xrun::doctor {
namespace {

uint64_t soft_limit(decltype(RLIMIT_NOFILE) resource) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0) fail_with_errno("cannot read a limit");
  return limit.rlim_cur == RLIM_INFINITY ? unlimited : limit.rlim_cur;
}

// Reports the version and path of the first of the files that is there.
template <typename Function>
void probe_library(Probe probe, const std::vector<std::string>& files, const char* symbol,
                   std::string (*version_from)(Function*)) {
  for (const std::string& file : files) {
    const std::optional<SharedLibrary> library = open_if_present(file);
    if (!library) continue;
    Function* function = nullptr;
    if (!library->find(symbol, function)) fail("{} lacks {}", file, symbol);
    const std::string path = real_path(file_holding(reinterpret_cast<void*>(function)));
    return emit(Description{probe, fmt::format("{} ({})", version_from(function), path)});
  }
  emit(Description{probe, "not found"});
}

std::string cuda_version(int (*get)(int*)) {
  int version = 0;
  if (get(&version) != 0) return "of unknown version";
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

std::string nccl_version(int (*get)(int*)) {
  int version = 0;
  get(&version);
  const int major = version < 10000 ? 1000 : 10000;
  return fmt::format("{}.{}.{}", version / major, version % major / 100, version % 100);
}

// "OpenPMIx 4.2.2 (PMIx Standard: ...)" is cut to its number.
std::string worded_version(const char* (*get)()) {
  std::string_view text = get();
  text.remove_prefix(std::min(text.find_first_of("0123456789"), text.size()));
  return std::string(text.substr(0, text.find(' ')));
}

// In libxrun's order.
std::vector<std::string> nccl_files() {
  namespace nccl = worker::nccl;
  const Environment environment = current_environment();
  const std::string chosen = lookup(environment, nccl::library_variable).value_or("");
  if (!chosen.empty()) return {chosen};
  std::vector<std::string> files = {nccl::library_name};
  for (const nccl::Wheel& wheel : nccl::find_wheels(environment)) files.push_back(wheel.library);
  return files;
}

}  // namespace

void probe_system() {
  emit(XrunVersion{XRUN_VERSION});
  utsname system{};
  uname(&system);
  char c_library[64] = "an unknown C library";
  confstr(_CS_GNU_LIBC_VERSION, c_library, sizeof c_library);
  emit(Description{Probe::system, fmt::format("{} {} {}, {}", +system.sysname, +system.release,
                                              +system.machine, +c_library)});
  emit(Limits{soft_limit(RLIMIT_MEMLOCK), soft_limit(RLIMIT_NOFILE)});

  struct statvfs shm {};
  if (access("/dev/shm", W_OK) == 0 && statvfs("/dev/shm", &shm) == 0) {
    const bool bounded = shm.f_blocks > 0;
    emit(bounded ? SharedMemory{shm.f_blocks * shm.f_frsize, shm.f_bavail * shm.f_frsize}
                 : SharedMemory{unlimited, unlimited});
  } else {
    emit(SharedMemory{.error = errno_text(errno)});
  }

  glob_t devices{};
  glob("/sys/class/infiniband/*", 0, nullptr, &devices);
  for (size_t i = 0; i < devices.gl_pathc; ++i) {
    emit(RdmaDevice{std::string(split(devices.gl_pathv[i], '/').back())});
  }
  globfree(&devices);
}

std::optional<SharedLibrary> open_if_present(const std::string& file) {
  try {
    return SharedLibrary::open(file);
  } catch (const Error& error) {
    const std::string absent = file + ": cannot open shared object file: No such file";
    if (std::string_view(error.what()).find(absent) == std::string::npos) throw;
    return std::nullopt;
  }
}

void probe_cuda_driver() {
  probe_library(Probe::cuda_driver, {Cuda::file}, "cuDriverGetVersion", cuda_version);
}

void probe_cuda_runtime() {
  probe_library(Probe::cuda_runtime, {"libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0"},
                "cudaRuntimeGetVersion", cuda_version);
}

void probe_nccl() { probe_library(Probe::nccl, nccl_files(), "ncclGetVersion", nccl_version); }

void probe_pmix() {
  const auto chosen = lookup(current_environment(), "XRUN_OPT_PMIX_LIBRARY");
  probe_library(Probe::pmix, {chosen.value_or("libpmix.so.2")}, "PMIx_Get_version", worded_version);
}

void probe_ucx() {
  probe_library(Probe::ucx, {"libucp.so.0"}, "ucp_get_version_string", worded_version);
}

void probe_gpus() {
  const Environment environment = current_environment();
  const auto* const list = std::ranges::find_if(
      gpu_list_variables,
      [&](const GpuListVariable& each) { return environment.contains(each.name); });
  const bool for_cuda = list == std::end(gpu_list_variables) || NodeGpus{list->source}.binds_cuda();
  if (environment.contains("XRUN_GPU") && for_cuda) {
    const std::string granted = lookup(environment, "CUDA_VISIBLE_DEVICES").value_or("");
    emit(GpuCount{GpuCount::Kind::given_to_job, static_cast<int>(split(granted, ',').size())});
  }
  const std::optional<SharedLibrary> library = open_if_present(Cuda::file);
  if (!library) {
    emit(GpuCount{GpuCount::Kind::in_cuda, 0});
    return emit(Description{Probe::gpus, "none"});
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
    std::vector<int> unreached;
    for (int peer = gpu + 1; peer < count; ++peer) {
      int possible = 0;
      cuda.check(cuda.can_access_peer(&possible, cuda.device(gpu), cuda.device(peer)),
                 "ask about peer access");
      if (possible == 0) unreached.push_back(peer);
    }
    if (!unreached.empty()) apart.push_back(fmt::format("{} and {}", gpu, fold_numbers(unreached)));
  }
  std::vector<std::string> kinds;
  kinds.reserve(models.size());
  for (const auto& [name, number] : models) kinds.push_back(fmt::format("{} x {}", number, name));
  emit(GpuCount{GpuCount::Kind::in_cuda, count});
  emit(Description{Probe::gpus, count == 0 ? "none" : join(kinds, ", ")});
  if (count > 1) emit(apart.empty() ? PeerAccess{} : PeerAccess{join(apart, "; ")});
}

}  // namespace xrun::doctor
