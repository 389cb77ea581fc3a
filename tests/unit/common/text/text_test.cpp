#include "common/text/text.hpp"
#include "common/os/program_output.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("a number is digits alone, within its bounds") {
  CHECK(parse_int("007", 0, 10) == 7);
  for (const char* bad : {"", "+1", "-0", " 1", "1x", "11", "99999999999"}) {
    CAPTURE(bad);
    CHECK_FALSE(parse_int(bad, 0, 10));
  }
}

TEST_CASE("messages fold ranges and escape control bytes") {
  CHECK(fold_numbers({0, 1, 2, 3, 8, 10, 11}) == "0-3,8,10-11");
  CHECK(quote("a\x1b\n") == "'a\\x1b\\x0a'");
}

TEST_CASE("a shell word reaches the program unchanged") {
  const std::string text = "a b'c\"$HOME `id` \\ !x ; * \n\xff";
  CHECK(capture_output({"sh", "-c", "printf %s " + shell_word(text)}, {}, 30s) == text);
}
