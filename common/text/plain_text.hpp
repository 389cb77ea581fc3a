// Files that people write: their encoding, and the characters that pasting leaves in their syntax.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace xrun {

// A file's text as UTF-8 with '\n' line ends, and no first byte-order mark or final Ctrl-Z. The
// bytes are UTF-8 unless their mark declares UTF-16 or UTF-32. Refusals name `origin` and the line.
std::string decode_text(std::string_view bytes, std::string_view origin);

// A character that shows as a space, as a line end or not at all, but is not ASCII.
struct Lookalike {
  size_t size;
  std::string_view plain;  // " ", "\n" or ""
};
std::optional<Lookalike> lookalike_at_start(std::string_view text);

// For names, numbers and syntax. A path or a variable's value may mean such characters.
std::string without_lookalikes(std::string_view text);

}  // namespace xrun
