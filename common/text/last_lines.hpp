#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace xrun {

// At most `most` of them, without blank ones, colours, and what a carriage return has overwritten.
std::vector<std::string> last_lines(std::string_view text, size_t most, size_t longest_line = 300);

// With one 0 for each address, and if asked for each number too.
std::string masked(std::string_view text, bool masks_numbers);

}  // namespace xrun
