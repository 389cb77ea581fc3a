#include "launcher/io/screen/row.hpp"

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <clocale>
#include <cwchar>

#include "launcher/io/screen/pen.hpp"

namespace xrun {
namespace {

struct Character {
  size_t size = 1;
  int width = 1;
};

int width_in_utf8_locale(wchar_t code) {
  static locale_t utf8 = [] {
    locale_t found = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return found != nullptr ? found : newlocale(LC_CTYPE_MASK, "", nullptr);
  }();
  locale_t previous = uselocale(utf8);
  const int width = wcwidth(code);
  uselocale(previous);
  return width < 0 ? 1 : width;
}

Character first_character(std::string_view text) {
  namespace utf = boost::locale::utf;
  if (static_cast<unsigned char>(text.front()) < 0x80) return {};
  const char* end = text.data();
  const utf::code_point code = utf::utf_traits<char>::decode(end, text.data() + text.size());
  if (code == utf::illegal || code == utf::incomplete) return {};
  return {static_cast<size_t>(end - text.data()), width_in_utf8_locale(static_cast<wchar_t>(code))};
}

}  // namespace

int columns_of(std::string_view text) {
  int columns = 0;
  for (Character next; !text.empty(); text.remove_prefix(next.size)) {
    next = first_character(text);
    columns += next.width;
  }
  return columns;
}

bool Row::is_blank() const {
  return std::ranges::all_of(spans_, [](const Span& span) {
    return span.style.empty() && span.text.find_first_not_of(' ') == std::string::npos;
  });
}

int Row::write(int column, std::string_view text, const std::string& style) {
  const int width = columns_of(text);
  Row rest;
  if (column < width_) {
    rest = part(column + width);
    *this = part(0, column);
  }
  append("", std::string(column - width_, ' '), column - width_);
  append(style, text, width);
  append(rest);
  return column + width;
}

void Row::append(const Row& other) {
  for (const Span& span : other.spans_) append(span.style, span.text, span.width);
}

Row Row::part(int first, int last) const {
  Row result;
  int start = 0;
  for (const Span& span : spans_) {
    if (start > last) break;
    if (start + span.width >= first) result.append_part(span, first - start, last - start);
    start += span.width;
  }
  return result;
}

void Row::append_part(const Span& span, int first, int last) {
  std::string_view text = span.text;
  for (int column = 0; !text.empty() && column <= last;) {
    const auto [size, width] = first_character(text);
    const int inside = std::min(column + width, last) - std::max(column, first);
    // A combining mark goes with the character before it.
    if (inside == width && (width > 0 || column > first)) {
      append(span.style, text.substr(0, size), width);
    } else if (inside > 0) {
      append(span.style, " ", 1);
    }
    column += width;
    text.remove_prefix(size);
  }
}

void Row::append(const std::string& style, std::string_view text, int width) {
  if (text.empty()) return;
  if (spans_.empty() || spans_.back().style != style) {
    spans_.push_back({.style = style});
    size_ += style.size();
  }
  spans_.back().text += text;
  spans_.back().width += width;
  width_ += width;
  size_ += text.size();
}

std::string Row::text() const {
  std::string text;
  for (const Span& span : spans_) text += span.text;
  return text;
}

std::string Row::bytes() const {
  std::string bytes;
  for (const Span& span : spans_)
    bytes.append(span.style).append(span.text) += Pen::end_of(span.style);
  return bytes;
}

}  // namespace xrun
