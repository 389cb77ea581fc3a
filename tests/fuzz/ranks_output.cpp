#include "fuzz/checks.hpp"
#include "launcher/io/screen/screen.hpp"

namespace xrun::fuzz {

// A zero byte ends a write, and the byte after it says what happens next.
void screen(std::string_view bytes) {
  require(without_escapes(bytes).find('\x1b') == std::string::npos);
  WindowSize window{5, 12};
  Screen screen(window);
  Canvas canvas(window);
  screen.allow_passing(bytes.size() % 2 == 0);
  while (!bytes.empty()) {
    const int event = static_cast<unsigned char>(bytes.front());
    const std::string_view piece = bytes.substr(1, bytes.find('\0') - 1);
    bytes.remove_prefix(std::min(piece.size() + 2, bytes.size()));
    screen.write(event % 3 - 1, event % 5 == 0 ? "[0] " : "", piece);
    if (event % 7 == 0) screen.resize({1 + event % 9, 1 + event % 20});
    if (event % 11 == 0) screen.note_typed_line();
    if (event % 13 == 0) screen.end(0);
    for (int ticks = event % 4 * 10; ticks > 0; --ticks) screen.tick();
    screen.paint();

    canvas.feed("", piece);
    require(canvas.rows_below_cursor() >= 0 && canvas.rows_below_cursor() < window.rows);
    for (const Row& row : canvas.picture().rows) {
      require(row.width() <= window.columns);
      require(row.text().find_first_of("\x1b\r\n") == std::string::npos);
    }
  }
  screen.end_all();
  screen.paint();
  require(!screen.needs_ticks() && !screen.line_is_open() && screen.paint().empty());
}

}  // namespace xrun::fuzz
