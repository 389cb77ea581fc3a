#include "launcher/cli/options/flag_values.hpp"

#include <algorithm>
#include <climits>
#include <cstring>
#include <utility>

#include "common/error.hpp"
#include "common/text/text.hpp"

namespace xrun {

int parse_count(std::string_view who, std::string_view text, int least, int most) {
  const std::optional<int> count = parse_int(text, least, most);
  if (!count)
    refuse_input("{} takes a number from {} to {}, not {}", who, least, most, quote(text));
  return *count;
}

bool parse_switch(std::string_view who, std::string_view text) {
  if (is_word_of("true yes on enable enabled", text)) return true;
  if (is_word_of("false no off disable disabled", text)) return false;
  const std::optional<int> number = parse_int(text, 0, INT_MAX);
  if (!number) refuse_input("{} takes true or false (1 or 0), not {}", who, quote(text));
  return *number != 0;
}

bool is_word_of(std::string_view words, std::string_view text) {
  return std::ranges::count(split_words(words), to_lower(text)) > 0;
}

std::vector<std::string> split_quoted(std::string_view who, std::string_view text) {
  std::vector<std::string> words;
  bool in_word = false;
  char open_quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    const bool escapes = letter == '\\' && at + 1 < text.size() && open_quote != '\'' &&
                         (open_quote == 0 || std::strchr("\"\\$`\n", text[at + 1]) != nullptr);
    if (escapes && text[at + 1] == '\n') {
      ++at;
    } else if (open_quote == 0 && trim(text.substr(at, 1)).empty()) {
      in_word = false;
    } else {
      if (!std::exchange(in_word, true)) words.emplace_back();
      if (escapes) {
        words.back() += text[++at];
      } else if (open_quote == 0 ? letter == '"' || letter == '\'' : letter == open_quote) {
        open_quote = open_quote == 0 ? letter : '\0';
      } else {
        words.back() += letter;
      }
    }
  }
  if (open_quote != 0) refuse_input("{} has a quote that is not closed: {}", who, quote(text));
  return words;
}

}  // namespace xrun
