#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include "launcher/io/screen/screen.hpp"

namespace xrun {

// A Screen, and a terminal that knows only the codes that a Screen may send. Text is ASCII, and a
// red letter shows as a capital.
class FakeTerminal {
 public:
  using Lines = std::vector<std::string>;

  explicit FakeTerminal(WindowSize window) : screen(window), window_(window) {}

  // What has scrolled away, and then what is in the window.
  Lines paint(bool shows_live_rows = true) {
    take(screen.paint(shows_live_rows));
    Lines lines = rows_;
    for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
    while (!lines.empty() && lines.back().empty()) lines.pop_back();
    return lines;
  }

  Lines write(Screen::Writer writer, std::string_view bytes, std::string_view prefix = "") {
    screen.write(writer, prefix, bytes);
    return paint();
  }

  Lines wait(int ticks) {
    while (ticks-- > 0) screen.tick();
    return paint();
  }

  Lines finish() {
    screen.end_all();
    return paint();
  }

  void take(std::string_view bytes) {
    for (size_t at = 0; at < bytes.size(); ++at) {
      if (bytes[at] != '\x1b') {
        put(bytes[at]);
        continue;
      }
      const size_t letter = bytes.find_first_not_of("0123456789;?", at + 2);
      obey(std::string(bytes.substr(at + 2, letter - at - 2)), bytes.at(letter));
      at = letter;
    }
  }

  Screen screen;
  int row = 0;
  int column = 0;
  bool is_red = false;
  bool shows_cursor = true;
  bool wraps = true;

 private:
  void put(char byte) {
    if (byte == '\r' || byte == '\n') column = 0;
    if (byte == '\n') go_down();
    if (byte == '\r' || byte == '\n') return;
    if (column == window_.columns) {
      if (!wraps) throw std::logic_error("a live row is too wide");
      put('\n');
    }
    rows_[row].resize(std::max<size_t>(rows_[row].size(), column + 1), ' ');
    rows_[row][column++] = is_red ? static_cast<char>(std::toupper(byte)) : byte;
  }

  void go_down() {
    if (++row == std::ssize(rows_)) rows_.emplace_back();
  }

  void obey(const std::string& number, char letter) {
    const auto steps = [&] { return number.empty() ? 1 : std::stoi(number); };
    if (letter == 'm') {
      is_red = number.ends_with("31") || (is_red && number != "0");
    } else if (number == "?25" || number == "?7") {
      (number == "?7" ? wraps : shows_cursor) = letter == 'h';
    } else if (letter == 'A') {
      row -= steps();
      if (row < std::max<int64_t>(std::ssize(rows_) - window_.rows, 0))
        throw std::logic_error("the cursor leaves the window");
    } else if (letter == 'B') {
      for (int i = 0; i < steps(); ++i) go_down();
    } else if (letter == 'C') {
      column += steps();
    } else if (letter == 'K' || letter == 'J') {
      rows_[row].resize(number == "2" ? 0 : std::min<size_t>(column, rows_[row].size()));
      if (letter == 'J') std::fill(rows_.begin() + row + 1, rows_.end(), "");
    } else {
      throw std::logic_error("an unknown code: " + number + letter);
    }
  }

  WindowSize window_;
  Lines rows_{1};
};

}  // namespace xrun
