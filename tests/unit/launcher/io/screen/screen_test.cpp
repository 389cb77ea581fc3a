#include <fmt/core.h>

#include "unit/catch.hpp"
#include "unit/launcher/io/screen/fake_terminal.hpp"

using namespace xrun;

namespace {

struct SmallTerminal : FakeTerminal {
  SmallTerminal() : FakeTerminal({8, 30}) {}

  const std::string bar = "1 [00:01<00:09, 1it/s]";
  const std::string later = "2 [00:02<00:08, 1it/s]";
  const std::string inner = "i [00:00, 2s/it, a=[1]]";
};

}  // namespace

TEST_CASE_METHOD(SmallTerminal, "lines go above the bars, which stay in the order of the ranks") {
  write(1, "\rone");
  CHECK(write(0, "\rzero") == Lines{"zero", "one"});
  CHECK(write(2, "a line\n") == Lines{"a line", "zero", "one"});
  CHECK(write(1, "\rONE!") == Lines{"a line", "zero", "ONE!"});
  screen.end(1);
  CHECK(paint() == Lines{"a line", "ONE!", "zero"});
  CHECK(paint(false) == Lines{"a line", "ONE!"});
}

TEST_CASE_METHOD(SmallTerminal, "a line in pieces is whole, however long, with one prefix") {
  write(0, std::string(20, 'a'), "0 ");
  write(1, "b\n", "1 ");
  CHECK(write(0, std::string(20, 'a') + "\n", "0 ") ==
        Lines{"1 b", "0 " + std::string(28, 'a'), std::string(12, 'a')});
}

TEST_CASE_METHOD(SmallTerminal, "a colour lasts for its writer's lines only") {
  write(0, "\x1b[1;3");
  write(0, "1mred\nstill");
  CHECK(write(1, "plain\n") == Lines{"RED", "plain", "STILL"});
  CHECK(write(0, "\x1b[39m not\n") == Lines{"RED", "plain", "STILL not"});
  CHECK(!is_red);
}

TEST_CASE_METHOD(SmallTerminal, "an inner bar is not a finished line") {
  write(0, "\r" + bar + "\n");
  write(1, "a\n");
  write(0, "\r" + inner + "\x1b[A");
  wait(10 * Canvas::ticks_of_doubt);
  CHECK(write(0, "\r" + later) == Lines{"a", later, inner});
  CHECK(!screen.needs_ticks());
}

TEST_CASE_METHOD(SmallTerminal, "bars from when the window was wider are cut off") {
  const std::string wide = std::string(30, '#') + bar;
  write(0, "\r" + wide + "\n\r" + wide + "\x1b[A");
  CHECK(write(0, "\n\r" + std::string(wide.size(), ' ') + "\x1b[A") == Lines{wide.substr(0, 30)});
  write(0, "\r" + later + "\n");
  CHECK(finish() == Lines{later});
}

TEST_CASE_METHOD(SmallTerminal, "a closed bar is finished after a while") {
  write(0, "\r" + bar + "\n");
  REQUIRE(screen.needs_ticks());
  wait(Canvas::ticks_of_doubt);
  CHECK(write(1, "a\n") == Lines{bar, "a"});
}

TEST_CASE_METHOD(SmallTerminal, "a rank's own print does not garble its bar") {
  CHECK(write(0, "\r" + bar + "  a\n") == Lines{"  a", bar});
  CHECK(write(0, "\nb\n\r" + later) == Lines{"  a", "", "b", later});
  CHECK(write(0, "\r" + inner + "\r" + bar + " c\n") == Lines{"  a", "", "b", "c", bar});
}

TEST_CASE_METHOD(SmallTerminal, "other text after a carriage return is one line") {
  write(0, "\r[00:01] fetching... ");
  write(0, "done\n\r" + bar + " x\r" + later + " y\n");
  CHECK(finish() == Lines{"[00:01] fetching... done", later + " y"});
}

TEST_CASE_METHOD(SmallTerminal, "a bar with a position leaves neither gaps nor a copy") {
  CHECK(write(0, "\n\n\r" + bar + "\x1b[A\x1b[A") == Lines{bar});
  CHECK(write(0, "a\nb\nc\n") == Lines{"a", "b", "c", bar});
  write(0, "\r" + later + "\n");
  CHECK(finish() == Lines{"a", "b", "c", later});
}

TEST_CASE_METHOD(SmallTerminal, "a picture stays live, however seldom it is redrawn") {
  write(0, "\x1b[?25la1\nb1");
  wait(2 * Canvas::ticks_between_pictures);
  CHECK(write(1, "x\n") == Lines{"x", "a1", "b1"});
  CHECK(!shows_cursor);
  write(0, "\r\x1b[2K\x1b[1A\x1b[2Klog\na2\nb2");
  write(0, "\r\x1b[2K\x1b[1A\x1b[2Ka3\nb3\nc3");
  CHECK(write(1, "y\n") == Lines{"x", "log", "y", "a3", "b3", "c3"});
  finish();
  CHECK(shows_cursor);
}

TEST_CASE_METHOD(SmallTerminal, "a line that rich prints is at once where it will stay") {
  write(0, "\rbar");
  CHECK(write(1, "\x1b[?25la1\r\x1b[2Klog\na2") == Lines{"log", "bar", "a2"});
}

TEST_CASE_METHOD(SmallTerminal, "a line that bypasses rich is not erased with its picture") {
  const std::string erase = "\r\x1b[2K\x1b[1A\x1b[2K";
  write(0, "\x1b[?25lone 1\ntwo 1" + erase + "log\none 2\ntwo 2a\nb\n");
  CHECK(write(0, erase + "one 3\ntwo") == Lines{"log", "a", "b", "one 3", "two"});
  write(0, "c\n");
  CHECK(wait(Canvas::ticks_of_doubt) == Lines{"log", "a", "b", "c", "one 3", "two"});
  write(0, erase + "all\nnew d\n" + erase + "1\n2");
  CHECK(finish() == Lines{"log", "a", "b", "c", "all", "new d", "1", "2"});
}

TEST_CASE_METHOD(SmallTerminal, "a writer that goes up never reaches another's lines") {
  write(0, "a1\n");
  write(1, "x\n");
  write(0, "\x1b[Aa2\n");
  wait(Canvas::ticks_of_doubt);
  write(1, "y\n");
  CHECK(write(0, "\x1b[Aa3\n") == Lines{"a1", "x", "y", "a3"});
  write(0, "\x1b[99A\x1b[2J\x1b[H\x1b[6n\x1b]11;?\a");
  CHECK(paint() == Lines{"a1", "x", "y"});
}

TEST_CASE_METHOD(SmallTerminal, "hundreds of bars leave room for lines") {
  for (int rank = 0; rank < 300; ++rank) screen.write(rank, "", fmt::format("\r{:40}|", rank % 10));
  for (int rank = 0; rank < 300; ++rank) screen.write(rank, "", fmt::format("\r{}", rank));
  CHECK(write(300, "a\n") == Lines{"a", "0", "1", "2", "3", "4", "5", "... and 294 more ranks"});
}

TEST_CASE_METHOD(SmallTerminal, "a prompt has the cursor, and keeps its answer") {
  write(0, "\rbar");
  CHECK(write(1, "name? ") == Lines{"name?", "bar"});
  CHECK(std::pair(row, column) == std::pair(0, 6));
  take("bob\n");
  screen.note_typed_line();
  CHECK(write(1, "hello\n") == Lines{"name? bob", "hello", "bar"});
}

TEST_CASE_METHOD(SmallTerminal, "a line from another program is never erased") {
  write(0, "\ra");
  write(1, "\rb");
  take("other\nprogram\n");
  CHECK(write(1, "\rc") == Lines{"other", "program", "a", "c"});
}

TEST_CASE("one rank's bytes are untouched, and what it leaves switched on is undone") {
  Screen screen({8, 30});
  screen.allow_passing(true);
  const std::string bytes = "a\n\x1b[5;5H\x1b[6n\xff\x1b[?25l\x1b[31mb\rc";
  for (const char byte : bytes) screen.write(0, "", {&byte, 1});
  CHECK(screen.paint() == bytes);
  screen.end_all();
  CHECK(screen.paint() == "\x1b[0m\x1b[?25h");
  screen.write(-1, "", "xrun: d\n");
  CHECK(screen.paint() == "\nxrun: d\n");
}

TEST_CASE_METHOD(SmallTerminal, "a message goes above the picture of a job's only rank") {
  screen.allow_passing(true);
  write(0, "log\n\x1b[?25la1\n\x1b[31mb1");
  write(-1, "xrun: x\n");
  CHECK(write(0, "\r\x1b[2K\x1b[1A\x1b[2Ka2\nb2") == Lines{"log", "xrun: x", "A2", "B2"});
}

TEST_CASE("a row counts columns, not bytes") {
  Row row;
  CHECK(row.write(0, "a漢e\u0301█", "") == 5);
  CHECK(row.part(1, 4).text() == "漢e\u0301");
  CHECK(row.part(2).text() == " e\u0301█");
  row.write(1, "x", "\x1b[1m");
  CHECK(row.bytes() == "a\x1b[1mx\x1b[0m e\u0301█");
}

TEST_CASE("a pen keeps only what is in effect") {
  Pen pen;
  pen.take_attributes("1;38;2;0;1;22;4");
  CHECK(pen.style() == "\x1b[1;4;38;2;0;1;22m");
  pen.take_attributes("22;91;48:5:0");
  CHECK(pen.style() == "\x1b[4;91;48:5:0m");
  pen.take_attributes("");
  CHECK(pen.take_link("\x1b]8;;file:///a\a"));
  CHECK(Pen::end_of(pen.style()).ends_with("]8;;\x1b\\"));
  pen.take_link("\x1b]8;;\x1b\\");
  CHECK(pen.style().empty());
}
