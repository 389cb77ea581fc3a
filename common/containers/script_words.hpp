#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace xrun {

// The words of each command in a shell script, without quotes and comments. Nothing is expanded,
// and the result is only good for recognising commands, never for running them.
std::vector<std::vector<std::string>> commands_in_script(std::string_view script);

}  // namespace xrun
