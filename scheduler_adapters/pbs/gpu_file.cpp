#include "scheduler_adapters/pbs/gpu_file.hpp"

#include <cerrno>
#include <set>

#include "common/error.hpp"
#include "common/os/fd.hpp"
#include "common/text/plain_text.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/host_index.hpp"
#include "scheduler_adapters/interface/variable.hpp"

namespace xrun {

std::vector<std::vector<std::string>> read_torque_gpus(const std::vector<Host>& hosts,
                                                       const Environment& environment) {
  constexpr size_t largest_file = 64 << 20;
  constexpr std::string_view separator = "-gpu";
  const Variable file = first_variable(environment, {"PBS_GPUFILE"});
  if (!file) return {};
  const std::optional<std::string> bytes = read_file(std::string(file.value), largest_file);
  const int error = errno;
  // The variable is set in jobs without GPUs too, and on hosts that lack the file.
  if (!bytes && error == ENOENT) return {};
  const std::string origin = fmt::format("{} {}", file.name, quote(file.value));
  if (!bytes) refuse_input("cannot read {}: {}", origin, errno_text(error));

  HostIndex wanted;
  for (const Host& host : hosts) wanted.add(host.name);
  std::vector<std::set<int>> indexes(hosts.size());
  const std::string text = without_lookalikes(decode_text(*bytes, origin));
  for (const std::string_view entry : split_words(text)) {
    const size_t end = entry.rfind(separator);
    if (end == std::string_view::npos) continue;
    const std::optional<size_t> host = wanted.find(entry.substr(0, end));
    const std::optional<int> index = parse_int(entry.substr(end + separator.size()), 0, 9999);
    if (host && index) indexes[*host].insert(*index);
  }
  std::vector<std::vector<std::string>> tokens(hosts.size());
  for (size_t host = 0; host < hosts.size(); ++host) {
    for (const int index : indexes[host]) tokens[host].push_back(std::to_string(index));
  }
  return tokens;
}

}  // namespace xrun
