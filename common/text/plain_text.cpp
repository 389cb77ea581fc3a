#include "common/text/plain_text.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdint>

#include "common/error.hpp"

// The C library's. In a conda environment <iconv.h> renames them to those of GNU libiconv, which
// every host would then need.
extern "C" {
void* iconv_open(const char* to, const char* from);
size_t iconv(void* converter, char** in, size_t* in_left, char** out, size_t* out_left);
int iconv_close(void* converter);
}

namespace xrun {
namespace {

using namespace std::string_view_literals;

struct Encoding {
  std::string_view mark;
  const char* name;
};

Encoding declared_encoding(std::string_view bytes) {
  constexpr Encoding marked[] = {{"\xFF\xFE\0\0"sv, "UTF-32LE"},
                                 {"\0\0\xFE\xFF"sv, "UTF-32BE"},
                                 {"\xFF\xFE", "UTF-16LE"},
                                 {"\xFE\xFF", "UTF-16BE"},
                                 {"\xEF\xBB\xBF", "UTF-8"}};
  for (const Encoding& encoding : marked) {
    if (bytes.starts_with(encoding.mark)) return encoding;
  }
  return {"", "UTF-8"};
}

std::string with_unix_line_ends(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for (size_t end = 0; (end = text.find('\r')) != std::string_view::npos;) {
    result += text.substr(0, end);
    text.remove_prefix(end + 1);
    if (!text.starts_with('\n')) result += '\n';
  }
  result += text;
  return result;
}

}  // namespace

std::string decode_text(std::string_view bytes, std::string_view origin) {
  if (bytes.empty()) return {};
  const Encoding encoding = declared_encoding(bytes);
  bytes.remove_prefix(encoding.mark.size());
  void* converter = iconv_open("UTF-8", encoding.name);
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    refuse_input("cannot convert {} from {} ({}); save it as UTF-8", origin, encoding.name,
                 errno_text(errno));
  }
  std::string text(bytes.size() + bytes.size() / 2, '\0');  // two bytes of UTF-16 can become three
  char* in = const_cast<char*>(bytes.data());
  char* out = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);
  text = with_unix_line_ends(std::string_view(text.data(), out));

  const size_t zero = text.find('\0');
  if (zero != std::string::npos || unread > 0) {
    const auto line = std::ranges::count(std::string_view(text).substr(0, zero), '\n') + 1;
    refuse_input("{} line {} {}; save the file as UTF-8", origin, line,
                 zero == std::string::npos
                     ? fmt::format("is not {} (byte 0x{:02X})", encoding.name, *in & 0xFF)
                     : "has a zero byte, so this is not a text file, mixes two encodings, or is "
                       "UTF-16 or UTF-32 without a byte-order mark");
  }
  text.erase(std::min(text.find('\x1A', text.find_last_not_of("\x1A \t\n") + 1), text.size()));
  return text;
}

std::optional<Lookalike> lookalike_at_start(std::string_view text) {
  // UTF-8 sorts as its code points do.
  struct Range {
    std::string_view first, last, plain;
  };
  static constexpr Range ranges[] = {
      {"\u00A0", "\u00A0", " "},             // no-break space
      {"\u2000", "\u200A", " "},             // typographic spaces
      {"\u200B", "\u200F", ""},              // zero-width spaces, joiners and marks
      {"\u2028", "\u2029", "\n"},            // line and paragraph separators
      {"\xE2\x80\xAA", "\xE2\x80\xAE", ""},  // U+202A to U+202E, the writing direction
      {"\u202F", "\u202F", " "},             // narrow no-break space
      {"\u205F", "\u205F", " "},             // mathematical space
      {"\u2060", "\xE2\x81\xA9", ""},        // to U+2069: word joiner, operators and isolates
      {"\u3000", "\u3000", " "},             // ideographic space
      {"\uFEFF", "\uFEFF", ""}};             // the mark of a file that was appended
  if (text.empty() || (text.front() & 0x80) == 0) return std::nullopt;
  for (const auto& [first, last, plain] : ranges) {
    const std::string_view start = text.substr(0, first.size());
    if (first <= start && start <= last) return Lookalike{start.size(), plain};
  }
  return std::nullopt;
}

std::string without_lookalikes(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const Lookalike next = lookalike_at_start(text).value_or(Lookalike{1, text.substr(0, 1)});
    result += next.plain;
    text.remove_prefix(next.size);
  }
  return result;
}

}  // namespace xrun
