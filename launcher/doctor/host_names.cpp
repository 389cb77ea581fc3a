#include "launcher/doctor/host_names.hpp"

#include <fmt/core.h>

#include <set>

#include "common/text/text.hpp"

namespace xrun::doctor {
namespace {

// "01-16,20", for numbers of at least `width` digits. Sets `is_cut` if it leaves some out.
std::string fold_padded(const std::set<int>& numbers, size_t width, bool& is_cut) {
  constexpr size_t most_ranges = 8;
  const std::string folded = fold_numbers({numbers.begin(), numbers.end()});
  std::vector<std::string> ranges;
  for (const std::string_view range : split(folded, ',')) {
    if (ranges.size() == most_ranges) {
      is_cut = true;
      return join(ranges, ",") + ",...";
    }
    std::vector<std::string> ends;
    for (const auto end : split(range, '-')) ends.push_back(fmt::format("{:0>{}}", end, width));
    ranges.push_back(join(ends, "-"));
  }
  return join(ranges, ",");
}

}  // namespace

std::string fold_hosts(const Plan& plan, const std::vector<int>& nodes) {
  // Names that differ only in their last number, by the text before and after it.
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> families;
  std::vector<std::string> parts;
  bool is_cut = false;
  for (const int node : nodes) {
    const std::string& name = plan.nodes[node].name;
    const size_t end = name.find_last_of("0123456789") + 1;
    const size_t begin = end == 0 ? 0 : name.find_last_not_of("0123456789", end - 1) + 1;
    if (end == 0 || end - begin > 9) {
      parts.push_back(name);
    } else {
      families[{name.substr(0, begin), name.substr(end)}].push_back(
          name.substr(begin, end - begin));
    }
  }
  for (const auto& [around, members] : families) {
    std::set<size_t> padded_widths;
    for (const std::string& digits : members) {
      if (digits.starts_with('0')) padded_widths.insert(digits.size());
    }
    std::map<size_t, std::set<int>> by_width;
    for (const std::string& digits : members) {
      by_width[padded_widths.contains(digits.size()) ? digits.size() : 1].insert(std::stoi(digits));
    }
    for (const auto& [width, numbers] : by_width) {
      const std::string folded = fold_padded(numbers, width, is_cut);
      parts.push_back(around.first + (numbers.size() > 1 ? "[" + folded + "]" : folded) +
                      around.second);
    }
  }
  const std::string text = list_some(parts);
  is_cut = is_cut || parts.size() > most_listed;
  return is_cut ? fmt::format("{} ({} hosts)", text, nodes.size()) : text;
}

}  // namespace xrun::doctor
