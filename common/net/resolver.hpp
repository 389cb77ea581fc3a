#pragma once

#include <string>
#include <vector>

#include "common/net/socket.hpp"

namespace xrun {

struct Resolution {
  std::vector<IpAddress> addresses;
  std::string problem;  // if there are none
};

// In the system's order of preference. May block for long.
Resolution look_up_host(const std::string& name, int family = AF_UNSPEC);

}  // namespace xrun
