#include "agent/inspection/mpi_processes.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/net/tcp_peer.hpp"
#include "common/os/fd.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

using namespace std::string_literals;

constexpr size_t max_proc_file_bytes = size_t{64} << 20;

// The folders in /proc of this user's processes.
std::vector<std::string> own_processes() {
  std::vector<std::string> folders;
  for (const pid_t pid : list_process_ids()) {
    std::string folder = "/proc/" + std::to_string(pid);
    struct stat info {};
    if (stat(folder.c_str(), &info) == 0 && info.st_uid == geteuid())
      folders.push_back(std::move(folder));
  }
  return folders;
}

std::optional<std::string> rank_of(const std::string& process, const std::string& world_name) {
  const std::string variables =
      '\0' + read_file(process + "/environ", max_proc_file_bytes).value_or("");
  const std::string name = "\0PMIX_RANK="s;
  const size_t found = variables.find(name);
  if (found == std::string::npos || variables.find(world_name) == std::string::npos) return {};
  return variables.data() + found + name.size();
}

using Container = std::tuple<dev_t, ino_t, ino_t>;

std::optional<Container> container_of(const std::string& process, bool needs_pids) {
  struct stat memory {};
  struct stat pids {};
  if (stat((process + "/root/dev/shm").c_str(), &memory) != 0) return {};
  if (needs_pids && stat((process + "/ns/pid").c_str(), &pids) != 0) return {};
  return Container{memory.st_dev, memory.st_ino, pids.st_ino};
}

}  // namespace

SharedMemory survey_shared_memory(const std::string& world_name, size_t local_ranks,
                                  bool needs_pids) {
  const std::optional<Container> hosts = container_of("/proc/self", needs_pids);
  // A contained rank also has processes outside, such as the container's own program.
  std::map<Container, std::set<std::string>> ranks_using;
  for (const std::string& process : own_processes()) {
    const std::optional<Container> container = container_of(process, needs_pids);
    if (!container || container == hosts) continue;
    if (const auto rank = rank_of(process, world_name)) ranks_using[*container].insert(*rank);
  }
  if (ranks_using.empty()) return SharedMemory::of_the_host;
  const bool together = std::ranges::any_of(
      ranks_using, [&](const auto& container) { return container.second.size() == local_ranks; });
  return together ? SharedMemory::of_one_container : SharedMemory::apart;
}

std::vector<std::string> pmix_libraries_in_use(const std::string& world_name) {
  std::set<std::string> files;
  for (const std::string& process : own_processes()) {
    if (!rank_of(process, world_name)) continue;
    const std::string maps = read_file(process + "/maps", max_proc_file_bytes).value_or("");
    for (const std::string_view line : split(maps, '\n')) {
      if (line.find("/libpmix.so") != std::string::npos) files.emplace(line.substr(line.find('/')));
    }
  }
  return {files.begin(), files.end()};
}

std::optional<ProcessFacts> process_at_other_end(int socket) {
  const std::vector<std::string> own = own_processes();
  for (ProcessFacts& process : list_processes()) {
    const std::string folder = "/proc/" + std::to_string(process.pid);
    const bool can_tell =
        std::ranges::count(own, folder) > 0 && access((folder + "/fd").c_str(), R_OK) == 0;
    if (can_tell && tcp_peer_is_process(socket, process.pid)) return std::move(process);
  }
  return std::nullopt;
}

}  // namespace xrun
