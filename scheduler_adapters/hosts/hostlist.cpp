#include "scheduler_adapters/hosts/hostlist.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <utility>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/input_limits.hpp"
#include "scheduler_adapters/hosts/names.hpp"
#include "scheduler_adapters/hosts/origin.hpp"

namespace xrun {
namespace {

constexpr size_t max_digits = 18;  // fits an int64_t

struct Range {
  int64_t first = 0;
  int64_t last = 0;
  size_t width = 0;  // that of `first` as written
};

// The text before a bracket, and what is in it.
struct Bracket {
  std::string_view prefix;
  std::vector<Range> ranges;
};

struct Pattern {
  std::vector<Bracket> brackets;
  std::string_view suffix;
  int64_t names = 1;
};

void check_name_count(int64_t names, std::string_view text) {
  if (names > max_hosts) {
    refuse_input("{} is more than {} hosts, which is the limit", quote(text), max_hosts);
  }
}

Range parse_range(std::string_view text, std::string_view pattern) {
  const auto number = [&](std::string_view digits) {
    if (!is_digits(digits) || digits.size() > max_digits) {
      refuse_input("{} in {} is not a number or a range of numbers with at most {} digits",
                   quote(text), quote(pattern), max_digits);
    }
    int64_t value = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return value;
  };
  const size_t dash = text.find('-');
  const std::string_view first = text.substr(0, dash);
  const std::string_view last = dash == std::string_view::npos ? first : text.substr(dash + 1);
  const Range range{number(first), number(last), first.size()};
  if (range.last < range.first) {
    refuse_input("range {} in {} runs backwards", quote(text), quote(pattern));
  }
  return range;
}

Pattern parse_pattern(std::string_view text) {
  Pattern pattern{.suffix = text};
  size_t longest_name = 0;
  for (size_t open; (open = pattern.suffix.find_first_of("[]")) != std::string_view::npos;) {
    const std::string_view rest = pattern.suffix;
    const size_t close = rest.find_first_of("[]", open + 1);
    if (rest[open] != '[' || close == std::string_view::npos || rest[close] != ']') {
      refuse_input("the brackets in {} do not match", quote(text));
    }
    Bracket bracket{.prefix = rest.substr(0, open)};
    int64_t numbers = 0;
    size_t widest = 0;
    for (const std::string_view field : split(rest.substr(open + 1, close - open - 1), ',')) {
      const Range range = parse_range(trim(field), text);
      numbers += range.last - range.first + 1;
      check_name_count(numbers, text);
      widest = std::max({widest, range.width, std::to_string(range.last).size()});
      bracket.ranges.push_back(range);
    }
    pattern.names *= numbers;
    check_name_count(pattern.names, text);
    longest_name += open + widest;
    pattern.brackets.push_back(std::move(bracket));
    pattern.suffix = rest.substr(close + 1);
  }
  if (longest_name + pattern.suffix.size() > max_name_length) {
    refuse_input("host name {} is longer than {} characters", quote(text), max_name_length);
  }
  return pattern;
}

// "n[1-2]" gives "n1" and "n2".
std::vector<std::string> spell_out(const Bracket& bracket) {
  std::vector<std::string> pieces;
  for (const Range& range : bracket.ranges) {
    for (int64_t number = range.first; number <= range.last; ++number) {
      pieces.push_back(fmt::format("{}{:0{}}", bracket.prefix, number, range.width));
    }
  }
  return pieces;
}

// Slurm counts through the last bracket fastest, but then through the first, the second and so on.
void append_names(const Pattern& pattern, std::vector<std::string>& names) {
  std::vector<std::vector<std::string>> pieces;
  pieces.reserve(pattern.brackets.size());
  for (const Bracket& bracket : pattern.brackets) pieces.push_back(spell_out(bracket));
  if (pieces.empty()) pieces.push_back({""});

  const int64_t stems = pattern.names / std::ssize(pieces.back());
  for (int64_t index = 0; index < stems; ++index) {
    std::string stem;
    size_t remaining = index;
    for (size_t i = 0; i + 1 < pieces.size(); ++i) {
      stem += pieces[i][remaining % pieces[i].size()];
      remaining /= pieces[i].size();
    }
    for (const std::string& last : pieces.back()) {
      check_host_name(names.emplace_back(stem).append(last).append(pattern.suffix));
    }
  }
}

}  // namespace

std::vector<std::string> expand_hostlist(std::string_view list, std::string_view origin) {
  return with_origin(origin, [&] {
    std::vector<Pattern> patterns;
    int64_t total = 0;
    for (const std::string_view entry : split_outside_brackets(list, ", \t\r\n")) {
      if (entry.empty()) continue;
      total += patterns.emplace_back(parse_pattern(entry)).names;
      check_name_count(total, list);
    }
    if (total == 0) refuse_input("{} names no hosts", quote(list));

    std::vector<std::string> names;
    names.reserve(total);
    for (const Pattern& pattern : patterns) append_names(pattern, names);
    return names;
  });
}

std::vector<std::string> expand_host_pattern(std::string_view pattern) {
  std::vector<std::string> names;
  append_names(parse_pattern(pattern), names);
  return names;
}

std::vector<std::string_view> split_outside_brackets(std::string_view list,
                                                     std::string_view separators) {
  std::vector<std::string_view> fields;
  size_t start = 0;
  bool inside = false;
  for (size_t i = 0; i < list.size(); ++i) {
    if (list[i] == '[' || list[i] == ']') {
      inside = list[i] == '[';
    } else if (!inside && separators.find(list[i]) != std::string_view::npos) {
      fields.push_back(list.substr(start, i - start));
      start = i + 1;
    }
  }
  fields.push_back(list.substr(start));
  return fields;
}

}  // namespace xrun
