// OpenSSH's patterns: '*' and '?' are the only wildcards, and brackets stand for themselves.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace xrun::ssh {

bool matches_pattern(std::string_view text, std::string_view pattern);

// Some pattern matches, and none that begins with '!' does.
bool matches_pattern_list(std::string_view text, const std::vector<std::string>& patterns);

}  // namespace xrun::ssh
