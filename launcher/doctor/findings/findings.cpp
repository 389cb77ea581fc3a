#include "launcher/doctor/findings/findings.hpp"

namespace xrun::doctor {

std::string as_field(std::string text, size_t longest) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' '; }, ' ');
  return text.substr(0, longest);
}

std::string subject_for(const std::string& name) {
  constexpr size_t longest = 350;
  return as_field(name.size() > longest ? "..." + name.substr(name.size() - longest + 3) : name,
                  longest);
}

std::string to_line(const Finding& finding) {
  return fmt::format("{}\t{}\t{}\t{}\n", finding_mark, finding.node, as_field(finding.key, 400),
                     as_field(finding.value, 3500));
}

std::optional<Finding> from_line(std::string_view line) {
  const std::vector<std::string_view> fields = split(line, '\t');
  if (fields.size() != 4 || fields[0] != finding_mark) return std::nullopt;
  const std::optional<int> node = parse_int(fields[1], 0, INT_MAX);
  if (!node) return std::nullopt;
  return Finding{*node, std::string(fields[2]), std::string(fields[3])};
}

const std::vector<std::string>& all_of(const Findings& findings, std::string_view key) {
  static const std::vector<std::string> none;
  const auto found = findings.find(key);
  return found == findings.end() ? none : found->second;
}

std::string last_of(const Findings& findings, std::string_view key) {
  const std::vector<std::string>& values = all_of(findings, key);
  return values.empty() ? "" : values.back();
}

}  // namespace xrun::doctor
