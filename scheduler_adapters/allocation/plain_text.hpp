#pragma once

#include <string>
#include <string_view>

namespace xrun {

// Text as an editor would show it, whatever saved it: UTF-8 with '\n' line ends, plain spaces for
// typographic ones, and no byte-order marks, invisible characters or final Ctrl-Z.
// Reads UTF-8, UTF-16 and UTF-32; bytes that are none of these count as Latin-1.
std::string to_plain_text(std::string_view bytes);

}  // namespace xrun
