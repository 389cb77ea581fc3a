#include "common/containers/script_words.hpp"

#include <algorithm>

namespace xrun {
namespace {

// Removes one word from the front. A line's end also ends its quotes, so that an apostrophe in a
// here-document does not swallow the rest of the script.
std::string take_word(std::string_view& rest) {
  std::string word;
  char quote = '\0';
  int substitutions = 0;  // $(...) and <(...)
  for (; !rest.empty() && rest.front() != '\n'; rest.remove_prefix(1)) {
    const char next = rest.front();
    if (next == '\\' && rest.size() > 1 && (quote != '\'' || rest[1] == '\n')) {
      rest.remove_prefix(1);
      if (rest.front() != '\n') word += rest.front();
    } else if (quote != '\0') {
      if (next == quote) {
        quote = '\0';
      } else {
        word += next;
      }
    } else if (next == '\'' || next == '"') {
      quote = next;
    } else if (next == '(' && (substitutions > 0 || word.ends_with('$') || word.ends_with('<'))) {
      ++substitutions;
      word += next;
    } else if (substitutions > 0) {
      if (next == ')') --substitutions;
      word += next;
    } else if (std::string_view(" \t\r;&|()").find(next) != std::string_view::npos) {
      break;
    } else {
      word += next;
    }
  }
  return word;
}

}  // namespace

std::vector<std::vector<std::string>> commands_in_script(std::string_view script) {
  std::vector<std::vector<std::string>> commands(1);
  while (!script.empty()) {
    const char next = script.front();
    if (script.starts_with("\\\n")) {
      script.remove_prefix(2);
    } else if (next == '#') {
      script.remove_prefix(std::min(script.find('\n'), script.size()));
    } else if (std::string_view("\n;&|()").find(next) != std::string_view::npos) {
      if (!commands.back().empty()) commands.emplace_back();
      script.remove_prefix(1);
    } else if (next == ' ' || next == '\t' || next == '\r') {
      script.remove_prefix(1);
    } else {
      commands.back().push_back(take_word(script));
    }
  }
  if (commands.back().empty()) commands.pop_back();
  return commands;
}

}  // namespace xrun
