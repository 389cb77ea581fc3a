#include "launcher/io/folding/line_folder.hpp"

#include <fmt/core.h>

#include <random>

#include "support/unfolding.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

struct Folding {
  LineFolder folder;
  Clock::time_point now;

  void feed(int rank, std::string_view bytes) { folder.feed(rank, bytes, now); }

  // What is printed in that time, as "[0-1] a\nb\n[2] c\n".
  std::string after(Duration time) {
    const Clock::time_point end = now + time;
    while (folder.due().value_or(end + 1s) <= end) folder.advance(now = *folder.due());
    now = end;
    std::string text;
    for (const LineFolder::Piece& piece : folder.take())
      text += "[" + fold_numbers(piece.ranks.list()) + "] " + piece.bytes;
    return text;
  }
};

std::string traceback_of(const std::string& prefix, const std::string& exception) {
  return fmt::format("{0}Traceback (most recent call last):\n{0}  File \"a.py\"\n{0}{1}\n", prefix,
                     exception);
}

}  // namespace

TEST_CASE_METHOD(Folding, "equal lines are printed once, after what each rank wrote before") {
  feed(0, "I am 0\nsame\n");
  CHECK(after(100ms).empty());
  feed(2, "same\n");
  feed(1, "I am 1\nsame\nlast\n");
  CHECK(after(100ms) == "[0] I am 0\n[1] I am 1\n[0-2] same\n");
  CHECK(after(100ms) == "[1] last\n");
  CHECK_FALSE(folder.due());
}

TEST_CASE_METHOD(Folding, "a rank's repeats are folded with other ranks' but not with its own") {
  feed(0, "warning\nwarning\nwarning\n");
  feed(1, "warning\nwarning\n");
  CHECK(after(1s) == "[0-1] warning\nwarning\n[0] warning\n");
  feed(0, "warning\n");
  CHECK(after(200ms) == "[0] warning\n");
}

TEST_CASE_METHOD(Folding, "lines in opposite orders keep each rank's order") {
  feed(0, "a\nb\n");
  feed(1, "b\na\n");
  CHECK(after(1s) == "[1] b\n[0-1] a\n[0] b\n");
}

TEST_CASE_METHOD(Folding, "64 ranks that start seconds apart give one warning and one note") {
  const std::string warning = "a.py:3: UserWarning: old\n  warn()\n";
  std::string text;
  std::string wanted;
  for (int rank = 0; rank < 64; ++rank) {
    feed(rank, fmt::format("{0} begins\n{1}{0} is ready\n", rank, warning));
    text += after(300ms);
    wanted += fmt::format("[{0}] {0} begins\n{1}{0} is ready\n", rank, rank == 0 ? warning : "");
  }
  CHECK(text == wanted);
  CHECK(after(5s) == "[1-63] also wrote: a.py:3: UserWarning: old (and 1 more line)\n");
}

TEST_CASE_METHOD(Folding, "a short late line is left out only where that changes no meaning") {
  feed(0, "test 0\nOK\n");
  after(1s);
  feed(1, "OK\n");
  feed(2, "test 2\nOK\n");
  CHECK(after(10s) == "[2] test 2\nOK\n[1] also wrote: OK\n");
  after(1min);
  feed(3, "OK\n");
  CHECK(after(200ms) == "[3] OK\n");
}

TEST_CASE_METHOD(Folding, "late copies that never stop are still told of") {
  feed(0, "a\n");
  after(1s);
  std::string text;
  for (int rank = 1; rank <= 10; ++rank) {
    feed(rank, "a\n");
    text += after(4s);
  }
  CHECK(text == "[1-8] also wrote: a\n");
}

TEST_CASE_METHOD(Folding, "an indented line is folded only with the line above it") {
  feed(0, "one warning\n  warn()\n");
  feed(1, "other warning\n  warn()\n");
  feed(2, "one warning\n");
  feed(2, "  warn()\n");
  CHECK(after(1s) == "[0,2] one warning\n  warn()\n[1] other warning\n  warn()\n");
}

TEST_CASE_METHOD(Folding,
                 "tracebacks fold whole, whatever their prefixes and however they arrive") {
  std::vector<std::string> texts = {traceback_of("[rank0]: ", "A"), traceback_of("[rank1]: ", "B"),
                                    traceback_of("[rank2]: ", "A")};
  std::string text;
  for (int line = 0; line < 3; ++line) {
    for (int rank = 0; rank < 3; ++rank)
      feed(rank, std::string(split(texts[rank], '\n')[line]) + "\n");
    text += after(150ms);
  }
  CHECK(text + after(1s) == "[0,2] " + traceback_of("", "A") + "[1] " + texts[1]);
  feed(3, traceback_of("[rank3]: ", "A"));
  CHECK(after(5s) == "[3] also wrote: A (and 2 more lines)\n");
}

TEST_CASE_METHOD(Folding, "nothing comes between a folded line and the lines that continue it") {
  feed(0, "config:\n  rank 0\n");
  feed(2, "other\n");
  feed(1, "config:\n  rank 1\n");
  CHECK(after(1s) == "[0-1] config:\n[0]   rank 0\n[1]   rank 1\n[2] other\n");
}

TEST_CASE_METHOD(Folding, "the blank lines above a bar stay with it") {
  feed(1, "\n");
  feed(2, "\n\n");
  feed(1, "\r1%");
  feed(2, "\r2%");
  CHECK(after(1s) == "[1] \n\r1%[2] \n\n\r2%");
}

TEST_CASE_METHOD(Folding, "a traceback that is never finished is printed all the same") {
  feed(0, "Traceback (most recent call last):\n  File\n");
  CHECK(after(200ms) == "[0] Traceback (most recent call last):\n  File\n");
}

TEST_CASE_METHOD(Folding, "prompts, bars, pictures, binary and huge lines pass at once") {
  const std::string raw =
      GENERATE(as<std::string>{}, "name? ", "\r1%\r2%\n", "\n\n\r1%\x1b[A", "\x1b[Aa\nb\n",
               std::string("\0\n", 2), std::string(1 << 20, 'x') + "\n", "");
  feed(1, "first\n");
  feed(0, "first\n");
  feed(0, raw);
  feed(1, raw);
  CHECK(after(0s) == "[0-1] first\n[0] " + raw + "[1] " + raw);
}

TEST_CASE_METHOD(Folding, "the rest of an unfinished line is not held, but coloured lines are") {
  feed(0, "name? ");
  feed(0, "x\n\x1b[31mred\x1b[0m\r\n");
  feed(1, "\x1b[31mred\x1b[0m\r\n");
  CHECK(after(0s) == "[0] name? [0] x\n");
  CHECK(after(1s) == "[0-1] \x1b[31mred\x1b[0m\r\n");
}

TEST_CASE_METHOD(Folding, "a flood is let through, and then forgotten") {
  const std::string filler(8000, 'x');
  feed(0, "a warning\n");
  size_t held = 0;
  for (int line = 0; line < 3000; ++line) {
    feed(line % 3, fmt::format("{:04}{}\n", line, filler));
    held += filler.size() + 5;
    for (const LineFolder::Piece& piece : folder.take()) held -= piece.bytes.size();
    REQUIRE(held <= LineFolder::most_bytes_held);
  }
  after(1s);
  feed(1, "a warning\n");
  CHECK(after(200ms) == "[1] a warning\n");
}

TEST_CASE_METHOD(Folding, "10,000 ranks fold to one line") {
  for (int rank = 0; rank < 10'000; ++rank) feed(rank, "same\n");
  CHECK(after(200ms) == "[0-9999] same\n");
}

TEST_CASE("unfolding gives each rank's lines, in order") {
  const bool has_warnings = GENERATE(false, true);
  std::vector<std::string> words = {"a\n", "b\n",    "c\n",    "  d\n", "\n",
                                    "e? ", "\r5%\n", "#: f\n", "#\n"};
  if (has_warnings) {
    words.insert(words.end(), {"warning\n", "Traceback (most recent call last):\n",
                               "During handling of the above exception\n"});
  }
  int folded_lines = 0;
  int late_lines = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](size_t limit) { return static_cast<int>(random() % limit); };
    const int ranks = 2 + below(5);
    Unfolding job;
    for (int step = 0; step < 60; ++step) {
      const int rank = below(ranks);
      std::string bytes;
      for (int count = 1 + below(3); count > 0; --count) bytes += words[below(words.size())];
      job.feed(rank, replace_all(bytes, "#", fmt::format("[rank{}]", rank)));
      job.wait(below(20) == 0 ? 6s : below(80) * 1ms);
    }
    const std::string fault = job.finish(has_warnings);
    CAPTURE(seed, fault);
    REQUIRE(fault.empty());
    folded_lines += job.folded_lines;
    late_lines += job.late_lines;
  }
  CHECK((folded_lines > 500 && late_lines > 100));
}
