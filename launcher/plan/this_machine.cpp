#include "launcher/plan/this_machine.hpp"

#include <algorithm>
#include <filesystem>

#include "common/error.hpp"
#include "scheduler_adapters/hosts/host_index.hpp"
#include "scheduler_adapters/schedulers.hpp"

namespace xrun {

ThisMachine::ThisMachine(const Environment& environment)
    : user_(lookup(environment, "USER")), name_in_scheduler_(host_name_in_scheduler(environment)) {}

bool ThisMachine::is(const Host& host) {
  if (!host.user.empty() && host.user != user_) return false;
  if (const std::optional<IpAddress> address = IpAddress::parse(host.name)) return has(*address);
  return same_host(host.name, "localhost") || same_host(host.name, name_) ||
         host.name == name_in_scheduler_;
}

bool ThisMachine::has(const IpAddress& address) {
  if (interfaces_.empty()) interfaces_ = list_interfaces();
  return address.is_loopback() || std::ranges::count(interfaces_, address, &Interface::address) > 0;
}

std::string agent_beside_this_program() {
  std::error_code error;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) fail("cannot find xrun's own path ({}); give --agent-path", error.message());
  return self.parent_path() / "xrun-agent";
}

}  // namespace xrun
