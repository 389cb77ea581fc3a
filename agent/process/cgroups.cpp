#include "agent/process/cgroups.hpp"

#include <algorithm>

#include "common/os/fd.hpp"
#include "common/text/text.hpp"

namespace xrun {

std::vector<Cgroup> own_cgroups(std::string_view controller, const std::string& root) {
  std::vector<Cgroup> cgroups;
  const std::string memberships = read_file(root + "/proc/self/cgroup", 65536).value_or("");
  // "NUMBER:CONTROLLER,CONTROLLER:PATH", where the path may have colons of its own.
  for (const std::string_view line : split(memberships, '\n')) {
    const std::vector<std::string_view> fields = split(line, ':');
    if (fields.size() < 3 || !fields[2].starts_with('/')) continue;
    const bool unified = fields[1].empty();
    if (!unified && std::ranges::count(split(fields[1], ','), controller) == 0) continue;
    std::string mount = root + "/sys/fs/cgroup";
    if (!unified) mount += "/" + std::string(controller);
    const std::string_view path = line.substr(fields[0].size() + fields[1].size() + 2);
    cgroups.push_back({unified, std::move(mount), std::string(path)});
  }
  return cgroups;
}

}  // namespace xrun
