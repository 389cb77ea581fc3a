// Comparing the names of flags, keys and variables.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace xrun {

std::string_view without_dashes(std::string_view name);

// `names` have spaces between them. Any flag may have one dash or two, as in mpirun.
bool is_among_flags(std::string_view name, std::string_view names);

// "TAG_OUTPUT" for "tag-output".
std::string as_variable_name(std::string_view name);

// "; did you mean NAME?" for the one that `typed` is likely a slip for, or else `otherwise`.
// Both begin with `shared` characters that do not count.
std::string did_you_mean(std::string_view typed, const std::vector<std::string>& names,
                         std::string_view otherwise, size_t shared = 0);

}  // namespace xrun
