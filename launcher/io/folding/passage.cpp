#include "launcher/io/folding/passage.hpp"

#include <algorithm>
#include <utility>

#include "common/text/escapes.hpp"
#include "common/text/text.hpp"
#include "common/text/traceback.hpp"

namespace xrun {
namespace {

constexpr std::string_view own_prefix{"\0", 1};
constexpr std::string_view own_prefix_and_space{"\0 ", 2};

std::string without_prefixes(const std::string& text) {
  if (text.find(own_prefix) == std::string::npos) return text;
  return replace_all(replace_all(text, own_prefix_and_space, ""), own_prefix, "");
}

}  // namespace

Passage::Passage(std::string text, size_t context)
    : hash_(std::hash<std::string>{}(text) + 31 * context),
      context_(context),
      text_(std::move(text)) {}

int Passage::lines() const {
  int count = 0;
  for (size_t at = 0; at < text_.size(); at = text_.find('\n', at) + 1) ++count;
  return count;
}

bool Passage::stands_alone() const {
  constexpr std::ptrdiff_t letters_in_a_sentence = 40;
  const std::string text = to_lower(without_escapes(text_));
  const auto is_letter = [](char c) { return c >= 'a' && c <= 'z'; };
  return text.find("warn") != std::string::npos ||
         std::ranges::count_if(text, is_letter) >= letters_in_a_sentence;
}

std::string Passage::text_of(const RankSet& ranks) const {
  if (ranks.size() > 1) return without_prefixes(text_);
  if (text_.find(own_prefix) == std::string::npos) return text_;
  return replace_all(text_, own_prefix, torch_prefix(ranks.front()));
}

std::string Passage::excerpt() const {
  constexpr size_t longest = 120;
  const std::string text = without_escapes(without_prefixes(text_));
  std::string_view line = trim(text);
  line.remove_prefix(line.rfind('\n') + 1);  // a traceback is known by its exception
  if (line.size() <= longest) return std::string(line);
  return std::string(first_token(line.substr(0, longest)).bytes) + "...";
}

PassageCutter::PassageCutter(int rank) : prefix_(torch_prefix(rank)) {}

bool PassageCutter::is_plain_line(std::string_view line) {
  if (!line.ends_with('\n') || line.size() > longest_line) return false;
  line.remove_suffix(line.ends_with("\r\n") ? 2 : 1);
  while (!line.empty()) {
    using Kind = TerminalToken::Kind;
    const TerminalToken token = first_token(line);
    const bool is_colour = token.kind == Kind::sequence && token.bytes.ends_with('m');
    const bool is_link = token.kind == Kind::string && token.bytes.starts_with("\x1b]8;") &&
                         token.bytes.find(own_prefix) == std::string_view::npos;
    if (token.kind != Kind::text && token.bytes != "\t" && !is_colour && !is_link) return false;
    line.remove_prefix(token.bytes.size());
  }
  return true;
}

std::optional<Passage> PassageCutter::add(std::string_view line) {
  const bool is_in_traceback = !unfinished_.empty();
  const bool has_prefix = line.starts_with(prefix_);
  if (has_prefix) {
    line.remove_prefix(prefix_.size());
    unfinished_ += own_prefix;
  }
  unfinished_ += line;
  if (has_prefix && line.starts_with(' ')) line.remove_prefix(1);
  std::string plain;
  if (line.find('\x1b') != std::string_view::npos) line = plain = without_escapes(line);

  if (!is_in_traceback) {
    const bool is_blank = trim(line).empty();
    const bool is_link = links_tracebacks(line);
    const bool continues = is_blank || is_link || is_indented(line) || awaits_chained_traceback_;
    context_ = continues ? last_head_ : 0;
    if (!is_blank) awaits_chained_traceback_ = is_link;
  }
  const bool goes_on = is_in_traceback ? is_among_frames(line) : begins_traceback(line);
  if (goes_on && unfinished_.size() < longest_traceback) return std::nullopt;
  return take_unfinished();
}

Passage PassageCutter::take_unfinished() {
  Passage passage(std::exchange(unfinished_, {}), context_);
  if (!passage.is_continuation()) last_head_ = passage.hash();
  return passage;
}

}  // namespace xrun
