// HTML, made so that a string can get into it only as text.
#pragma once

#include <fmt/core.h>

#include <map>
#include <string>

namespace xrun {

struct Markup {
  std::string source;

  Markup& operator+=(const Markup& more) {
    source += more.source;
    return *this;
  }
  bool empty() const { return source.empty(); }
};

// Fit for an element or a quoted attribute. Bytes that are not plain text become \xNN.
std::string as_html(std::string_view text);
inline const std::string& as_html(const Markup& markup) { return markup.source; }
inline int64_t as_html(int64_t number) { return number; }

// Like fmt::format. Only the pattern and other Markup are taken as HTML.
template <size_t N>
Markup html(const char (&pattern)[N], const auto&... values) {
  return {fmt::format(fmt::runtime(pattern), as_html(values)...)};
}

// Replaces each {{name}}, in one pass.
std::string fill_in(std::string_view page, const std::map<std::string_view, Markup>& slots);

}  // namespace xrun
