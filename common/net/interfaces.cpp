#include "common/net/interfaces.hpp"

#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <map>
#include <memory>

#include "common/error.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

int prefix_of(const sockaddr* netmask, const IpAddress& address) {
  const std::optional<IpAddress> mask = IpAddress::from(netmask);
  if (!mask) return address.bits();
  int ones = 0;
  for (size_t i = address.is_v4() ? 12 : 0; i < mask->bytes.size(); ++i) {
    ones += std::popcount(mask->bytes[i]);
  }
  return ones;
}

int read_megabits(const std::string& device) {
  const auto text = read_file(fmt::format("/sys/class/net/{}/speed", device), 64);
  return text ? parse_int(trim(*text), 0, INT_MAX).value_or(0) : 0;
}

struct Block {
  IpAddress address;
  int prefix;
};

std::optional<Block> parse_block(std::string_view text) {
  const size_t slash = text.find('/');
  const std::optional<IpAddress> address = IpAddress::parse(text.substr(0, slash));
  if (!address) return std::nullopt;
  if (slash == std::string_view::npos) return Block{*address, address->bits()};
  const std::optional<int> prefix = parse_int(text.substr(slash + 1), 0, address->bits());
  if (!prefix) return std::nullopt;
  return Block{*address, *prefix};
}

bool matches(const Interface& interface, const std::string& nic) {
  const std::optional<Block> block = parse_block(nic);
  if (!block) return interface.name == nic;
  return interface.address.is_v4() == block->address.is_v4() &&
         interface.address.network(block->prefix) == block->address.network(block->prefix);
}

}  // namespace

std::vector<Interface> list_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) fail_with_errno("cannot list network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);

  std::vector<Interface> interfaces;
  std::map<std::string, int> speeds;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const std::optional<IpAddress> address = IpAddress::from(entry->ifa_addr);
    if (!address || address->is_v6_link_local() || (entry->ifa_flags & IFF_UP) == 0) continue;
    const std::string name = entry->ifa_name;
    const auto [speed, is_new] = speeds.try_emplace(name.substr(0, name.find(':')));  // "eth0:1"
    if (is_new) speed->second = read_megabits(speed->first);
    interfaces.push_back({name, *address, prefix_of(entry->ifa_netmask, *address), speed->second});
  }
  return interfaces;
}

void check_nic_filter(const std::vector<std::string>& nics, std::string_view setting) {
  for (const std::string& nic : nics) {
    const bool is_name =
        !nic.empty() && nic.size() < IFNAMSIZ && nic.find_first_of("/ \t\n") == std::string::npos;
    if (!is_name && !parse_block(nic)) {
      refuse_input("{}: {} is neither an interface name nor a network such as 10.1.0.0/16", setting,
                   quote(nic));
    }
  }
}

std::vector<Interface> select_interfaces(const std::vector<Interface>& all,
                                         const std::vector<std::string>& nics) {
  std::vector<Interface> selected;
  std::copy_if(all.begin(), all.end(), std::back_inserter(selected), [&](const Interface& one) {
    if (nics.empty()) return !one.address.is_loopback();
    return std::any_of(nics.begin(), nics.end(),
                       [&](const std::string& nic) { return matches(one, nic); });
  });
  return selected.empty() && nics.empty() ? all : selected;
}

Interface loopback_interface() { return {"lo", IpAddress::loopback(), 8, 0}; }

std::string describe(const std::vector<Interface>& interfaces) {
  std::vector<std::string> parts;
  parts.reserve(interfaces.size());
  for (const Interface& one : interfaces) parts.push_back(one.name + " " + one.address.text());
  return join(parts, ", ");
}

}  // namespace xrun
