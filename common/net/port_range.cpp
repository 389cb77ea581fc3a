#include "common/net/port_range.hpp"

#include <cstdint>

#include "common/text/number_range.hpp"

namespace xrun {

std::optional<PortRange> parse_port_range(std::string_view text) {
  const auto range = parse_range(text, 1, UINT16_MAX, "-:");
  if (!range) return std::nullopt;
  return PortRange{range->first, range->second};
}

}  // namespace xrun
