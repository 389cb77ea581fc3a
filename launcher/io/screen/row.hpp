#pragma once

#include <climits>
#include <string>
#include <string_view>
#include <vector>

namespace xrun {

// How many a terminal needs for text without control bytes.
int columns_of(std::string_view text);

// Text with its styles, by column. It has no right edge.
class Row {
 public:
  int width() const { return width_; }
  // In memory, roughly.
  size_t size() const { return size_; }
  bool is_blank() const;

  // Returns the column after the text.
  int write(int column, std::string_view text, const std::string& style);
  void append(const Row& other);
  // From `first` up to, not including, `last`. Half of a wide character becomes a space.
  Row part(int first, int last = INT_MAX) const;

  std::string text() const;
  // With the codes of its styles. They leave the terminal plain.
  std::string bytes() const;

 private:
  struct Span {
    std::string style;
    std::string text;
    int width = 0;
  };

  void append(const std::string& style, std::string_view text, int width);
  void append_part(const Span& span, int first, int last);

  std::vector<Span> spans_;
  int width_ = 0;
  size_t size_ = 0;
};

}  // namespace xrun
