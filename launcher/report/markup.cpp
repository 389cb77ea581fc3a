#include "launcher/report/markup.hpp"

#include "common/text/text.hpp"

namespace xrun {

std::string as_html(std::string_view text) {
  std::string escaped;
  for (const char c : harmless(text, "\n\t")) {
    switch (c) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      case '"': escaped += "&quot;"; break;
      default: escaped += c;
    }
  }
  return escaped;
}

std::string fill_in(std::string_view page, const std::map<std::string_view, Markup>& slots) {
  std::string filled;
  for (size_t open = 0; (open = page.find("{{")) != std::string_view::npos;) {
    const size_t close = page.find("}}", open);
    filled += page.substr(0, open);
    filled += slots.at(page.substr(open + 2, close - open - 2)).source;
    page.remove_prefix(close + 2);
  }
  filled += page;
  return filled;
}

}  // namespace xrun
