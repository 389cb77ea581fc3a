#include "launcher/io/screen/pen.hpp"

#include <algorithm>

#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr std::string_view link_start = "\x1b]8;";
constexpr size_t longest_link = 2048;

// The code that switches an attribute off, and the key that it is kept under.
struct Attribute {
  int first, last, off, key;
};
constexpr Attribute known_attributes[] = {
    {1, 1, 22, 1},    {2, 2, 22, 2},    {3, 3, 23, 3},      {4, 4, 24, 4},    {21, 21, 24, 4},
    {5, 6, 25, 5},    {7, 7, 27, 7},    {8, 8, 28, 8},      {9, 9, 29, 9},    {30, 38, 39, 30},
    {90, 97, 39, 30}, {40, 48, 49, 40}, {100, 107, 49, 40}, {53, 53, 55, 53}, {58, 58, 59, 58}};

}  // namespace

void Pen::take_attributes(std::string_view parameters) {
  const std::vector<std::string_view> fields = split(parameters, ';');
  for (size_t i = 0; i < fields.size(); ++i) {
    std::string whole(fields[i]);
    const int code = whole.empty() ? 0 : parse_int(split(whole, ':')[0], 0, 255).value_or(-1);
    // A colour's number, or its red, green and blue, may follow as further fields.
    if ((whole == "38" || whole == "48" || whole == "58") && i + 1 < fields.size()) {
      const size_t last = std::min(i + (fields[i + 1] == "2" ? 4 : 2), fields.size() - 1);
      while (i < last) whole.append(";").append(fields[++i]);
    }
    if (code == 0) attributes_.clear();
    for (const Attribute& attribute : known_attributes) {
      if (code == attribute.off) attributes_.erase(attribute.key);
      if (code >= attribute.first && code <= attribute.last) attributes_[attribute.key] = whole;
    }
  }
  update_style();
}

bool Pen::take_link(std::string_view string) {
  if (!string.starts_with(link_start)) return false;
  const bool has_address = !string.ends_with(";\a") && !string.ends_with(";\x1b\\");
  link_ = has_address && string.size() <= longest_link ? string : "";
  update_style();
  return true;
}

void Pen::update_style() {
  style_.clear();
  for (const auto& [key, codes] : attributes_)
    style_.append(style_.empty() ? "\x1b[" : ";") += codes;
  if (!style_.empty()) style_ += 'm';
  style_ += link_;
}

std::string_view Pen::end_of(std::string_view style) {
  if (style.empty()) return "";
  return style.find(link_start) == std::string_view::npos ? "\x1b[0m" : "\x1b[0m\x1b]8;;\x1b\\";
}

}  // namespace xrun
