#include "common/text/last_lines.hpp"

#include <algorithm>

#include "common/text/escapes.hpp"
#include "common/text/text.hpp"

namespace xrun {

std::vector<std::string> last_lines(std::string_view text, size_t most, size_t longest_line) {
  std::vector<std::string> lines;
  const std::string plain = without_escapes(text);
  for (std::string_view line : split(plain, '\n')) {
    line = line.substr(0, line.find_last_not_of("\r \t") + 1);
    line.remove_prefix(line.rfind('\r') + 1);
    if (!line.empty()) lines.emplace_back(line.substr(0, longest_line));
  }
  lines.erase(lines.begin(), lines.end() - static_cast<ptrdiff_t>(std::min(most, lines.size())));
  return lines;
}

std::string masked(std::string_view text, bool masks_numbers) {
  std::string shape;
  while (!text.empty()) {
    size_t digits = 0;
    if (text.starts_with("0x")) {
      digits = text.find_first_not_of("0123456789abcdefABCDEF", 2);
    } else if (masks_numbers) {
      digits = text.find_first_not_of("0123456789");
    }
    shape += digits > 0 ? '0' : text.front();
    text.remove_prefix(std::clamp<size_t>(digits, 1, text.size()));
  }
  return shape;
}

}  // namespace xrun
