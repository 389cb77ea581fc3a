#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace xrun {

// "n[01-03,7],m" as `scontrol show hostnames` expands it. Throws an Error with the bad-input
// status whose message begins with `origin`.
std::vector<std::string> expand_hostlist(std::string_view list, std::string_view origin);

}  // namespace xrun
