#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler_adapters/hosts/host_tally.hpp"

namespace xrun {

using LineParser = std::function<void(std::string_view line, HostTally& tally)>;

// As decode_text gives it. Refusals name `origin`.
std::string read_text_file(const std::string& path, std::string_view origin);

// Hands each line that says something to `take_line`, as trimmed plain text without its comment.
// Refusals, its own too, name `origin` and quote the line with its number.
void read_lines(const std::string& path, std::string_view origin,
                const std::function<void(std::string_view line)>& take_line);

// The same for text that has been decoded.
void take_lines(std::string_view text, std::string_view origin,
                const std::function<void(std::string_view line)>& take_line);

// The same for a file of hosts, whose origin is "<kind> '<path>'".
std::vector<Host> read_host_lines(std::string_view kind, std::string_view path,
                                  const LineParser& parse_line);

// The parser for files that name a host once for each of its slots.
void add_one_slot(std::string_view line, HostTally& tally);

}  // namespace xrun
