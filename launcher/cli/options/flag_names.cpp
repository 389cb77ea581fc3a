#include "launcher/cli/options/flag_names.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "common/text/text.hpp"

namespace xrun {
namespace {

// Swapping two neighbours counts as one edit.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above;
  for (size_t i = 0; i < a.size(); ++i) {
    const std::vector<size_t> two_above = std::exchange(above, row);
    ++row[0];
    for (size_t j = 0; j < b.size(); ++j) {
      row[j + 1] = std::min({above[j] + (a[i] == b[j] ? 0 : 1), above[j + 1] + 1, row[j] + 1});
      if (i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j]) {
        row[j + 1] = std::min(row[j + 1], two_above[j - 1] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string_view without_dashes(std::string_view name) {
  return name.substr(name.starts_with("--") ? 2 : name.starts_with('-') ? 1 : 0);
}

// Every launch searches whole tables with this, so it allocates nothing.
bool is_among_flags(std::string_view name, std::string_view names) {
  if (!name.starts_with('-')) return false;
  const auto matches = [](char typed, char listed) {
    return typed == listed || (typed == '_' && listed == '-');
  };
  while (!names.empty()) {
    const std::string_view first = names.substr(0, names.find(' '));
    if (std::ranges::equal(without_dashes(name), without_dashes(first), matches)) return true;
    names.remove_prefix(std::min(first.size() + 1, names.size()));
  }
  return false;
}

std::string as_variable_name(std::string_view name) {
  std::string spelt;
  for (const char c : name) spelt += c == '-' ? '_' : static_cast<char>(std::toupper(c));
  return spelt;
}

std::string did_you_mean(std::string_view typed, const std::vector<std::string>& names,
                         std::string_view otherwise, size_t shared) {
  const auto plain = [&](std::string_view name) {
    return to_lower(without_dashes(name.substr(shared, 64)));
  };
  const std::string word = plain(typed);
  const auto distance = [&](const std::string& name) { return edit_distance(word, plain(name)); };
  auto found = std::ranges::min_element(names, {}, distance);
  if (found == names.end() || distance(*found) > word.size() / 3) {
    found = std::ranges::find_if(names, [&](const std::string& name) {
      return word.size() >= 3 && plain(name).starts_with(word);
    });
  }
  return found == names.end() ? std::string(otherwise) : "; did you mean " + *found + "?";
}

}  // namespace xrun
