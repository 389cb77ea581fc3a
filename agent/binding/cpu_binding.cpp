#include "agent/binding/cpu_binding.hpp"

#include <algorithm>
#include <climits>

#include "agent/process/cgroups.hpp"
#include "common/error.hpp"
#include "common/os/fd.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

// From "QUOTA PERIOD" in microseconds, where the quota may be "max" or -1.
int cpus_in_quota(const std::string& text) {
  const auto words = split_words(text);
  if (words.size() != 2) return INT_MAX;
  const auto quota = parse_int(words[0], 1, INT_MAX);
  const auto period = parse_int(words[1], 1, INT_MAX);
  return quota && period ? std::max(1, *quota / *period) : INT_MAX;
}

int cgroup_cpu_quota() {
  const auto content = [](const std::string& path) { return read_file(path, 65536).value_or(""); };
  int cpus = INT_MAX;
  for (const auto& [unified, mount, own_path] : own_cgroups("cpu")) {
    for (std::string_view path = own_path;; path = path.substr(0, path.rfind('/'))) {
      const std::string folder = fmt::format("{}{}/", mount, path);
      cpus = std::min(cpus, cpus_in_quota(unified ? content(folder + "cpu.max")
                                                  : content(folder + "cpu.cfs_quota_us") +
                                                        content(folder + "cpu.cfs_period_us")));
      if (path.size() <= 1) break;
    }
  }
  return cpus;
}

}  // namespace

bool needs_topology(const CpuPlacement& placement, const CpuList& allowed,
                    const std::vector<CpuList>& near_gpus) {
  if (binds_without_gpus(placement)) return true;
  return placement.binding == CpuBinding::near_gpu &&
         std::ranges::any_of(near_gpus, [&](const CpuList& near) {
           return !near.empty() && !std::ranges::includes(near, allowed);
         });
}

int usable_cpu_count() {
  return std::min(static_cast<int>(allowed_cpus().size()), cgroup_cpu_quota());
}

}  // namespace xrun
