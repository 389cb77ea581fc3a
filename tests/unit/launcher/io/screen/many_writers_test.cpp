// Seeded jobs of ranks that write as loggers, tqdm and rich do, cut and mixed at random.
#include <fmt/core.h>

#include <random>

#include "common/text/text.hpp"
#include "unit/catch.hpp"
#include "unit/launcher/io/screen/fake_terminal.hpp"

using namespace xrun;

namespace {

class ScriptedRank {
 public:
  ScriptedRank(int rank, std::mt19937& random) : rank_(rank), random_(random) {
    for (int parts = 3; parts > 0; --parts) {
      const int kind = below(3);
      kind == 0 ? log() : kind == 1 ? draw_bars(1 + below(3)) : draw_pictures();
    }
  }

  std::string bytes;
  FakeTerminal::Lines expected;  // at the end

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }
  std::string words() {
    return fmt::format("{}:{}{}", rank_, ++count_, std::string(below(9), 'x'));
  }

  void log() {
    std::string line = words();
    const bool is_red = below(2) == 0;
    bytes += is_red ? "\x1b[31m" + line + "\x1b[0m\n" : line + "\n";
    expected.push_back(is_red ? replace_all(line, "x", "X") : line);
  }

  void draw_bars(int depth) {
    const auto bar = [&] { return fmt::format("{}:{:03} [00:01<00:02, 1it/s]", rank_, ++count_); };
    const auto draw = [&](int position, const std::string& text) {
      bytes += std::string(position, '\n') + "\r" + text;
      for (int i = 0; i < position; ++i) bytes += "\x1b[A";
    };
    const std::string spaces(bar().size(), ' ');
    for (int position = 0; position < depth; ++position) draw(position, bar());
    for (int steps = below(8); steps > 0; --steps) {
      const int step = below(3);
      if (step == 0) draw(below(depth), bar());
      if (step == 1) log();  // as print() does
      if (step != 2) continue;
      for (int position = 0; position < depth; ++position) draw(position, spaces + "\r");
      log();  // as tqdm.write() does
      for (int position = 0; position < depth; ++position) draw(position, bar());
    }
    for (int position = depth - 1; position > 0; --position) draw(position, spaces);
    draw(0, expected.emplace_back(bar()) + "\n");
  }

  void draw_pictures() {
    bytes += "\x1b[?25l";
    std::vector<std::string> picture;
    for (int frames = 1 + below(5); frames > 0; --frames) {
      for (size_t i = 0; i < picture.size(); ++i) bytes += i == 0 ? "\r\x1b[2K" : "\x1b[1A\x1b[2K";
      for (int lines = below(3) == 0 ? below(12) : 0; lines > 0; --lines) log();
      picture.resize(1 + below(4));
      for (std::string& row : picture) row = words();
      bytes += join(picture, "\n");
    }
    bytes += "\n\x1b[?25h";
    expected.insert(expected.end(), picture.begin(), picture.end());
  }

  int rank_;
  std::mt19937& random_;
  int count_ = 0;
};

}  // namespace

TEST_CASE("each rank's finished lines are left once, whole, in order and in their own colours") {
  for (unsigned seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    FakeTerminal terminal({6 + static_cast<int>(random() % 20), 30});
    std::vector<ScriptedRank> ranks;
    const int size = 1 + static_cast<int>(random() % 8);
    ranks.reserve(size);
    for (int rank = 0; rank < size; ++rank) ranks.emplace_back(rank, random);
    while (std::ranges::any_of(ranks, [](const auto& rank) { return !rank.bytes.empty(); })) {
      // No rank is held up for as long as a line is in doubt.
      terminal.screen.tick();
      for (int rank = 0; rank < size; ++rank) {
        std::string& bytes = ranks[rank].bytes;
        const size_t piece = std::min<size_t>(10 + random() % 50, bytes.size());
        if (piece > 0) terminal.screen.write(rank, "", bytes.substr(0, piece));
        bytes.erase(0, piece);
        if (random() % 3 == 0) terminal.paint(random() % 10 != 0);
      }
    }
    std::vector<FakeTerminal::Lines> shown(size);
    for (const std::string& line : terminal.finish()) shown.at(line.at(0) - '0').push_back(line);
    for (int rank = 0; rank < size; ++rank) REQUIRE(shown[rank] == ranks[rank].expected);
    REQUIRE((terminal.shows_cursor && terminal.wraps && !terminal.is_red && terminal.column == 0));
  }
}
