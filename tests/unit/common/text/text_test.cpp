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

TEST_CASE("only whole, printable UTF-8 characters are harmless") {
  CHECK(harmless("\u00a0\u00e9\u20ac\U0010ffff") == "\u00a0\u00e9\u20ac\U0010ffff");
  CHECK(harmless("\x7f\xc2\x9b") == R"(\x7f\xc2\x9b)");          // controls
  CHECK(harmless("\xe2\x81\xa9") == R"(\xe2\x81\xa9)");          // the writing direction
  CHECK(harmless("\xc0\xaf") == R"(\xc0\xaf)");                  // longer than it need be
  CHECK(harmless("\xed\xa0\x80") == R"(\xed\xa0\x80)");          // a surrogate
  CHECK(harmless("\xf4\x90\x80\x80") == R"(\xf4\x90\x80\x80)");  // past the last
  CHECK(harmless("\xe2z\xe2\x82") == R"(\xe2z\xe2\x82)");        // cut short
}
