#pragma once

#include "common/net/socket.hpp"

namespace xrun {

// "50000-50100", "50000:50100", or one port.
std::optional<PortRange> parse_port_range(std::string_view text);

}  // namespace xrun
