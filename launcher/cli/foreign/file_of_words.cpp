#include "launcher/cli/foreign/file_of_words.hpp"

#include <utility>

#include "common/error.hpp"
#include "common/text/plain_text.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/options/flag_values.hpp"
#include "scheduler_adapters/hosts/line_reader.hpp"

namespace xrun {
namespace {

// Without its comment, and with plain spaces outside quotes, where they part the words.
std::string syntax_of(std::string_view line) {
  std::string kept;
  char open_quote = 0;
  while (!line.empty()) {
    const char letter = line.front();
    if (const auto lookalike = open_quote == 0 ? lookalike_at_start(line) : std::nullopt) {
      kept += lookalike->plain;
      line.remove_prefix(lookalike->size);
      continue;
    }
    if (open_quote == 0 && letter == '#' &&
        (kept.empty() || kept.back() == ' ' || kept.back() == '\t'))
      break;
    if (open_quote == 0 ? letter == '"' || letter == '\'' : letter == open_quote)
      open_quote = open_quote == 0 ? letter : '\0';
    const std::string_view piece = line.substr(0, letter == '\\' && open_quote != '\'' ? 2 : 1);
    kept += piece;
    line.remove_prefix(piece.size());
  }
  return std::string(trim(kept));
}

}  // namespace

std::vector<WordsOfLine> read_file_of_words(const std::string& path, std::string_view kind) {
  const std::string name = fmt::format("{} {}", kind, quote(path));
  const std::string text = read_text_file(path, name);
  if (text.find('\0') != std::string::npos) refuse_input("{} is not text", name);
  std::vector<WordsOfLine> lines;
  std::string unfinished;
  int number = 0;
  const std::string ended = text + "\n";
  for (const std::string_view line : split(ended, '\n')) {
    ++number;
    unfinished += syntax_of(line);
    if (unfinished.ends_with('\\')) {
      unfinished.back() = ' ';
    } else if (!trim(unfinished).empty()) {
      std::string origin = fmt::format("{}, line {}", name, number);
      std::vector<std::string> words = split_quoted(origin, std::exchange(unfinished, ""));
      lines.push_back({std::move(origin), std::move(words)});
    }
  }
  return lines;
}

}  // namespace xrun
