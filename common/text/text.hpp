#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace xrun {

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);

// Keeps empty fields.
std::vector<std::string_view> split(std::string_view text, char separator);
// Fields between runs of white space.
std::vector<std::string_view> split_words(std::string_view text);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::string replace_all(std::string_view text, std::string_view old, std::string_view with);

// Decimal digits and nothing else, within the bounds.
std::optional<int> parse_int(std::string_view text, int lowest, int highest);

// With \xNN for each byte that is not UTF-8 or that a terminal would act on, but for those `kept`.
std::string harmless(std::string_view text, std::string_view kept = "");

// "xrun: <text>\n", harmless. Further lines are indented, so that none passes for a new message.
std::string as_message(std::string_view text);

// Users' text for a message: in quotes, harmless, and shortened when very long.
std::string quote(std::string_view text);

// One literal word for sh, csh and fish alike.
std::string shell_word(std::string_view text);

// "1 rank", "2 ranks".
std::string count_of(int64_t count, std::string_view noun);

// "0-3,8" for ascending numbers.
std::string fold_numbers(const std::vector<int>& numbers);

// "a, b, c and 5 more".
std::string list_some(const std::vector<std::string>& names);
inline constexpr size_t most_listed = 6;

}  // namespace xrun
