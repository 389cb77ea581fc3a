#include "agent/io/line_assembler.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("lines pass at once, and the unfinished one waits for quiet") {
  const Clock::time_point start;
  LineAssembler lines;
  CHECK(lines.feed("ab", start).empty());
  CHECK(lines.feed("c\nd\ne", start + 10ms) == "abc\nd\n");
  CHECK(lines.feed("f", start + 200ms).empty());
  CHECK(lines.due() == start + 450ms);
  CHECK(lines.take_held() == "ef");
}

TEST_CASE("a line that is never quiet or never ends is not held for ever") {
  const Clock::time_point start;
  LineAssembler bar;
  LineAssembler dots;
  for (Duration time = 0ms; time < 3s; time += 100ms) {
    bar.feed("\r50%", start + time);
    dots.feed(".", start + time);
  }
  CHECK(bar.due() == start + LineAssembler::quiet_limit);
  CHECK(dots.due() == start + LineAssembler::age_limit);
  CHECK(dots.feed(std::string(LineAssembler::longest_line, 'x'), start).size() ==
        LineAssembler::longest_line + 30);
}
