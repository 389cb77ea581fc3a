#pragma once

#include <map>
#include <string>
#include <string_view>

namespace xrun {

// The colours, attributes and link that a writer has chosen.
class Pen {
 public:
  // Those of ESC [ ... m.
  void take_attributes(std::string_view parameters);
  // False if the string is not one that begins or ends a link.
  bool take_link(std::string_view string);

  // The codes that make a plain terminal write like this.
  const std::string& style() const { return style_; }
  // Those that make it plain again.
  static std::string_view end_of(std::string_view style);

 private:
  void update_style();

  std::map<int, std::string> attributes_;  // those that replace each other have one key
  std::string link_;
  std::string style_;
};

}  // namespace xrun
