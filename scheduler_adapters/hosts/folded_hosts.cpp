#include "scheduler_adapters/hosts/folded_hosts.hpp"

#include <fmt/core.h>

#include "common/text/text.hpp"

namespace xrun {

std::string fold_hosts(const std::vector<std::string>& hosts) {
  struct Run {
    std::string before, after;
    std::vector<std::pair<std::string, std::string>> ranges;
    int next = 0;
  };
  constexpr const char* digits = "0123456789";
  std::vector<Run> runs;
  for (const std::string& host : hosts) {
    const size_t end = host.find_last_of(digits, host.find('.')) + 1;
    const size_t begin = end == 0 ? 0 : host.find_last_not_of(digits, end - 1) + 1;
    const std::string number = host.substr(begin, end - begin);
    const std::optional<int> value = parse_int(number, 0, INT32_MAX - 1);
    if (!value || begin == 0) {
      runs.push_back({.before = host});
      continue;
    }
    Run alone{host.substr(0, begin), host.substr(end)};
    if (runs.empty() || runs.back().ranges.empty() || runs.back().before != alone.before ||
        runs.back().after != alone.after) {
      runs.push_back(std::move(alone));
    }
    Run& run = runs.back();
    // All of a range's numbers are padded like its first.
    const bool goes_on = !run.ranges.empty() &&
                         number == fmt::format("{:0{}}", run.next, run.ranges.back().first.size());
    if (!goes_on) run.ranges.emplace_back(number, number);
    run.ranges.back().second = number;
    run.next = *value + 1;
  }
  std::vector<std::string> parts;
  for (const Run& run : runs) {
    std::vector<std::string> ranges;
    ranges.reserve(run.ranges.size());
    for (const auto& [first, last] : run.ranges)
      ranges.push_back(first == last ? first : fmt::format("{}-{}", first, last));
    const std::string inner = join(ranges, ",");
    const bool several = inner.find_first_of(",-") != std::string::npos;
    parts.push_back(run.before + (several ? "[" + inner + "]" : inner) + run.after);
  }
  return join(parts, ",");
}

std::string hosts_as_one_word(const std::vector<std::string>& hosts) {
  std::string plain = join(hosts, ",");
  return plain.size() <= longest_host_list ? plain : fold_hosts(hosts);
}

}  // namespace xrun
