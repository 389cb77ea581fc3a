#include "common/text/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/locale/utf.hpp>
#include <charconv>

namespace xrun {
namespace {

constexpr std::string_view white_space = " \t\r\n\v\f";

// The bytes in the first character, or 0 if that is not UTF-8 or is one that a terminal acts on.
size_t printable_bytes(std::string_view text) {
  namespace utf = boost::locale::utf;
  const char* end = text.data();
  const utf::code_point code = utf::utf_traits<char>::decode(end, text.data() + text.size());
  if (code == utf::illegal || code == utf::incomplete) return 0;
  const bool is_control = code < 0x20 || (code >= 0x7f && code < 0xa0);
  const bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return is_control || reorders ? 0 : end - text.data();
}

}  // namespace

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(white_space);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(white_space) - first + 1);
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> fields;
  for (size_t end; (end = text.find(separator)) != std::string_view::npos;) {
    fields.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  fields.push_back(text);
  return fields;
}

std::vector<std::string_view> split_words(std::string_view text) {
  std::vector<std::string_view> words;
  while (!(text = trim(text)).empty()) {
    words.push_back(text.substr(0, text.find_first_of(white_space)));
    text.remove_prefix(words.back().size());
  }
  return words;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return boost::algorithm::join(parts, separator);
}

std::string replace_all(std::string_view text, std::string_view old, std::string_view with) {
  return boost::replace_all_copy(std::string(text), old, with);
}

std::optional<int> parse_int(std::string_view text, int lowest, int highest) {
  int value = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  if (error != std::errc() || end != last || text.front() == '-') return std::nullopt;
  if (value < lowest || value > highest) return std::nullopt;
  return value;
}

std::string harmless(std::string_view text, std::string_view kept) {
  std::string result;
  while (!text.empty()) {
    const bool is_kept = kept.find(text.front()) != std::string_view::npos;
    const size_t size = is_kept ? 1 : printable_bytes(text);
    result += size > 0 ? std::string(text.substr(0, size))
                       : fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  return result;
}

std::string as_message(std::string_view text) {
  std::string message;
  while (text.ends_with('\n')) text.remove_suffix(1);
  for (const std::string_view line : split(text, '\n')) {
    message += fmt::format("xrun: {}{}\n", message.empty() ? "" : "  ", harmless(line, "\t"));
  }
  return message;
}

std::string quote(std::string_view text) {
  constexpr size_t longest = 300;
  return fmt::format("'{}{}'", harmless(text.substr(0, longest)),
                     text.size() > longest ? "..." : "");
}

std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char c : text) {
    // Inside single quotes fish still reads backslashes and csh still reads '!'.
    if (c == '\'' || c == '\\' || c == '!') {
      word += {'\'', '\\', c, '\''};
    } else {
      word += c;
    }
  }
  return word + "'";
}

std::string count_of(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string fold_numbers(const std::vector<int>& numbers) {
  std::vector<std::string> ranges;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    ranges.push_back(first == last ? std::to_string(numbers[first])
                                   : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return join(ranges, ",");
}

std::string list_some(const std::vector<std::string>& names) {
  if (names.size() <= most_listed) return join(names, ", ");
  return fmt::format("{} and {} more", join({names.begin(), names.begin() + most_listed}, ", "),
                     names.size() - most_listed);
}

}  // namespace xrun
