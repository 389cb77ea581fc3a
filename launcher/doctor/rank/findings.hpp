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

inline std::string as_field(std::string text, size_t longest) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' '; }, ' ');
  return text.substr(0, longest);
}

// A program's or script's name in a form that keys carry unchanged.
inline std::string subject_for(const std::string& name) {
  constexpr size_t longest = 350;
  return as_field(name.size() > longest ? "..." + name.substr(name.size() - longest + 3) : name,
                  longest);
}

// Shorter than PIPE_BUF, so that processes that share a pipe cannot mix their lines.
inline std::string to_line(const Finding& finding) {
  return fmt::format("{}\t{}\t{}\t{}\n", finding_mark, finding.node, as_field(finding.key, 400),
                     as_field(finding.value, 3500));
}

inline std::optional<Finding> from_line(std::string_view line) {
  const std::vector<std::string_view> fields = split(line, '\t');
  if (fields.size() != 4 || fields[0] != finding_mark) return std::nullopt;
  const std::optional<int> node = parse_int(fields[1], 0, INT_MAX);
  if (!node) return std::nullopt;
  return Finding{*node, std::string(fields[2]), std::string(fields[3])};
}

inline const std::vector<std::string>& all_of(const Findings& findings, std::string_view key) {
  static const std::vector<std::string> none;
  const auto found = findings.find(key);
  return found == findings.end() ? none : found->second;
}

// Empty if there is none.
inline std::string last_of(const Findings& findings, std::string_view key) {
  const std::vector<std::string>& values = all_of(findings, key);
  return values.empty() ? "" : values.back();
}

}  // namespace xrun::doctor
