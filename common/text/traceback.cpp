#include "common/text/traceback.hpp"

#include <fmt/core.h>

namespace xrun {

std::string torch_prefix(int rank) { return fmt::format("[rank{}]:", rank); }

bool is_indented(std::string_view line) { return line.starts_with(' ') || line.starts_with('\t'); }

bool begins_traceback(std::string_view line) {
  constexpr std::string_view heading = "Traceback (most recent call last)";
  return line.starts_with(heading) || line.starts_with("  + Exception Group Traceback") ||
         (line.starts_with("╭") && line.find(heading) != std::string_view::npos);
}

bool is_among_frames(std::string_view line) {
  constexpr std::string_view margin_of_group = "  | ";
  if (line.starts_with(margin_of_group)) line.remove_prefix(margin_of_group.size());
  return is_indented(line) || line.starts_with("│") || line.starts_with("╰");
}

bool links_tracebacks(std::string_view line) {
  return line.starts_with("During handling of the above exception") ||
         line.starts_with("The above exception was the direct cause");
}

}  // namespace xrun
