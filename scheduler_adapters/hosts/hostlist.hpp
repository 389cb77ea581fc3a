#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace xrun {

// "n[01-03,7],m" as `scontrol show hostnames` expands it. Throws an Error with the bad-input
// status whose message begins with `origin`.
std::vector<std::string> expand_hostlist(std::string_view list, std::string_view origin);

// One entry of such a list, "rack[1-2]n[01-16]". Its size is checked before it is expanded.
std::vector<std::string> expand_host_pattern(std::string_view pattern);

// Splits at the separators that are outside brackets, and keeps empty fields.
std::vector<std::string_view> split_outside_brackets(std::string_view list,
                                                     std::string_view separators);

}  // namespace xrun
