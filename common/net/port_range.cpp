#include "common/net/port_range.hpp"

#include "common/text/text.hpp"

namespace xrun {

std::optional<PortRange> parse_port_range(std::string_view text) {
  const size_t dash = text.find_first_of("-:");
  const std::optional<int> first = parse_int(text.substr(0, dash), 1, UINT16_MAX);
  const std::optional<int> last = parse_int(text.substr(dash + 1), 1, UINT16_MAX);
  if (!first || !last || *first > *last) return std::nullopt;
  return PortRange{*first, *last};
}

}  // namespace xrun
