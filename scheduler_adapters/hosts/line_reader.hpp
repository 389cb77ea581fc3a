#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler_adapters/hosts/host_tally.hpp"

namespace xrun {

using LineParser = std::function<void(std::string_view line, HostTally& tally)>;

// Hands each line that says something to `parse_line`, as trimmed plain text without its comment.
// Refusals, the parser's too, name "<kind> '<path>'" and quote the line with its number.
std::vector<Host> read_host_lines(std::string_view kind, std::string_view path,
                                  const LineParser& parse_line);

// The parser for files that name a host once for each of its slots.
void add_one_slot(std::string_view line, HostTally& tally);

}  // namespace xrun
