// Names end up on the command lines of ssh, srun and qrsh, and in ssh's ProxyCommand, so these
// refuse any that could be read as an option or as shell syntax.
#pragma once

#include <string_view>

namespace xrun {

// A name, an IPv4 address, or an IPv6 address without brackets.
void check_host_name(std::string_view name);
void check_user_name(std::string_view name);

bool is_digits(std::string_view text);

}  // namespace xrun
