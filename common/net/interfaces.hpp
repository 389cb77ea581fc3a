// This host's candidate addresses, and the --nic filter on them.
#pragma once

#include <string>
#include <vector>

#include "common/net/socket.hpp"

namespace xrun {

// One address of a network interface.
struct Interface {
  std::string name;
  IpAddress address;
  int prefix = 0;
  int megabits = 0;  // per second; 0 if unknown

  static auto fields(auto& m) { return std::tie(m.name, m.address, m.prefix, m.megabits); }
};

// Addresses of interfaces that are up, except link-local IPv6 ones, which name no single link.
std::vector<Interface> list_interfaces();

// Throws if an entry is neither an interface name, an address nor a CIDR block.
void check_nic_filter(const std::vector<std::string>& nics, std::string_view setting = "--nic");

// What matches the filter; with no filter, all but loopback, or loopback if there is nothing else.
std::vector<Interface> select_interfaces(const std::vector<Interface>& all,
                                         const std::vector<std::string>& nics);

Interface loopback_interface();

// "eth0 10.0.0.1, ib0 10.1.0.1"
std::string describe(const std::vector<Interface>& interfaces);

}  // namespace xrun
