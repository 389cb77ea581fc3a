#include "common/text/last_lines.hpp"

#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("last lines are what a terminal would show") {
  using Lines = std::vector<std::string>;
  CHECK(last_lines("a\r\n\nb\n10%\r20%\r", 2) == Lines{"b", "20%"});
  CHECK(last_lines("a\r\n", 5) == Lines{"a"});
  CHECK(last_lines("\x1b[1;31mError\x1b[0m: x\n\x1b[?25h", 5) == Lines{"Error: x"});
  CHECK(last_lines("", 1).empty());
}

TEST_CASE("addresses are masked, and numbers if asked") {
  CHECK(masked("<A at 0x7f3aB> 12", false) == "<A at 0> 12");
  CHECK(masked("<A at 0x7f3aB> 12.5", true) == "<A at 0> 0.0");
}
