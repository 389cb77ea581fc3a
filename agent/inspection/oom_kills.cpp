#include "agent/inspection/oom_kills.hpp"

#include <fmt/core.h>

#include <cstdlib>

#include "agent/process/cgroups.hpp"
#include "common/os/fd.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

// -1 if the file has no such counter.
int64_t kills_in(const std::string& path) {
  constexpr std::string_view name = "\noom_kill ";
  const std::string text = read_file(path, 65536).value_or("");
  const size_t found = text.find(name);
  return found == std::string::npos ? -1 : std::strtoll(&text[found + name.size()], nullptr, 10);
}

}  // namespace

OomKills::OomKills(const std::string& root) {
  const auto watch = [this](const std::string& path, const char* scope) {
    if (const int64_t kills = kills_in(path); kills >= 0) counters_.push_back({path, scope, kills});
  };
  for (const Cgroup& cgroup : own_cgroups("memory", root)) {
    watch(cgroup.mount + cgroup.path + (cgroup.unified ? "/memory.events" : "/memory.oom_control"),
          "in the job's cgroup");
  }
  // A node's count could be of another user's process, so it serves only where there is no other.
  if (counters_.empty()) watch(root + "/proc/vmstat", "on the node");
}

std::string OomKills::evidence() const {
  for (const Counter& counter : counters_) {
    const int64_t kills = kills_in(counter.path) - counter.at_start;
    if (kills > 0)
      return fmt::format("the kernel counts {} {}", count_of(kills, "out-of-memory kill"),
                         counter.scope);
  }
  return "";
}

}  // namespace xrun
