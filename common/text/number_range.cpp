#include "common/text/number_range.hpp"

#include "common/text/text.hpp"

namespace xrun {

std::optional<std::pair<int, int>> parse_range(std::string_view text, int lowest, int highest,
                                               std::string_view dashes) {
  const size_t dash = text.find_first_of(dashes);
  const std::optional<int> first = parse_int(trim(text.substr(0, dash)), lowest, highest);
  const std::optional<int> last = parse_int(trim(text.substr(dash + 1)), lowest, highest);
  if (!first || !last || *first > *last) return std::nullopt;
  return std::pair(*first, *last);
}

}  // namespace xrun
