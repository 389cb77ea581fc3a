#include "common/gpu/nccl_settings.hpp"

#include <pwd.h>
#include <unistd.h>

#include "common/text/text.hpp"

namespace xrun {
namespace {

// NCCL trims nothing, so neither does this.
void add_file(const std::string& path, Environment& settings) {
  const std::string content = read_file(path, 1 << 20).value_or("");
  for (const std::string_view line : split(content, '\n')) {
    const size_t equals = line.find('=');
    if (!line.starts_with("NCCL_") || equals == std::string_view::npos) continue;
    settings.emplace(line.substr(0, equals), line.substr(equals + 1));
  }
}

// NCCL does not look at HOME.
std::string home_of_account() {
  passwd entry{};
  passwd* found = nullptr;
  char strings[16384];
  getpwuid_r(getuid(), &entry, strings, sizeof strings, &found);
  return found != nullptr ? found->pw_dir : "";
}

}  // namespace

Environment read_nccl_settings(const Environment& environment) {
  Environment settings;
  for (const auto& [name, value] : environment) {
    if (name.starts_with("NCCL_")) settings[name] = value;
  }
  const std::string own_file = lookup(environment, "NCCL_CONF_FILE").value_or("");
  add_file(own_file.empty() ? home_of_account() + "/.nccl.conf" : own_file, settings);
  add_file("/etc/nccl.conf", settings);
  return settings;
}

Environment nccl_interface_settings(const Environment& environment, const std::string& interface,
                                    const IpAddress& address,
                                    const std::vector<std::string>& others) {
  const Environment chosen = read_nccl_settings(environment);
  if (chosen.contains("NCCL_SOCKET_IFNAME")) return {};
  // Without the '=', eth1 would also match eth10.
  Environment settings = {{"NCCL_SOCKET_IFNAME", "=" + interface}};
  for (const std::string& other : others) settings["NCCL_SOCKET_IFNAME"] += "," + other;
  if (!address.is_v4() && !chosen.contains("NCCL_SOCKET_FAMILY")) {
    settings["NCCL_SOCKET_FAMILY"] = "AF_INET6";
  }
  return settings;
}

}  // namespace xrun
