// What xrun --doctor and xrun-examine tell each other: lines of a mark, a node, a key and a value.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/text/text.hpp"

namespace xrun::doctor {

// One host's. A key may come several times.
using Findings = std::map<std::string, std::vector<std::string>, std::less<>>;

struct Finding {
  int node = 0;
  std::string key;
  std::string value;
};

inline constexpr std::string_view finding_mark = "xrun-finding-1";

std::string as_field(std::string text, size_t longest);

// A program's or script's name in a form that keys carry unchanged.
std::string subject_for(const std::string& name);

// Shorter than PIPE_BUF, so that processes that share a pipe cannot mix their lines.
std::string to_line(const Finding& finding);

std::optional<Finding> from_line(std::string_view line);

const std::vector<std::string>& all_of(const Findings& findings, std::string_view key);

// Empty if there is none.
std::string last_of(const Findings& findings, std::string_view key);

}  // namespace xrun::doctor
