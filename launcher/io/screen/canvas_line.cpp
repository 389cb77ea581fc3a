#include "launcher/io/screen/canvas_line.hpp"

#include <algorithm>

namespace xrun {
namespace {

// "[00:05<00:20, 9.5it/s, loss=[1, 2]]" or "[00:05, 2s/it]". 0 if the text does not begin so.
size_t size_of_bars_bracket(std::string_view text) {
  const size_t after_time = text.find_first_not_of("0123456789:", 1);
  if (after_time < sizeof "00:00" || after_time == std::string_view::npos) return 0;
  if (text[after_time - 3] != ':' || (text[after_time] != '<' && text[after_time] != ',')) return 0;
  int depth = 0;
  const auto closing = std::ranges::find_if(
      text, [&](char c) { return (depth += (c == '[' ? 1 : 0) - (c == ']' ? 1 : 0)) == 0; });
  if (closing == text.end()) return 0;
  const std::string_view bracket(text.begin(), closing + 1);
  const bool has_rate =
      bracket.find("/s") != std::string_view::npos || bracket.find("s/") != std::string_view::npos;
  return has_rate ? bracket.size() : 0;
}

}  // namespace

std::optional<int> CanvasLine::end_of_bar() const {
  if (!is_drawn || !is_editable()) return std::nullopt;
  const std::string whole = row.text();
  const std::string_view text = whole;
  for (size_t at = text.find('['); at != std::string_view::npos; at = text.find('[', at + 1)) {
    if (const size_t size = size_of_bars_bracket(text.substr(at)))
      return columns_of(text.substr(0, at + size));
  }
  return std::nullopt;
}

std::optional<int> CanvasLine::start_of_stray_text() const {
  const std::optional<int> end = has_own_tail ? std::nullopt : end_of_bar();
  if (!end || row.part(*end).is_blank()) return std::nullopt;
  return earlier_end > *end && row.part(*end, earlier_end).is_blank() ? earlier_end : *end;
}

void CanvasLine::begin_drawing(int column) {
  const std::optional<int> end = end_of_bar();
  has_own_tail = end && !row.part(*end).is_blank();
  earlier_end = end.value_or(0);
  if (end && column == 0) row = {};  // a narrower bar may take its place
  is_drawn = true;
  has_lost_a_line = false;
}

}  // namespace xrun
