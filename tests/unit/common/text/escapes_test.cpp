#include "common/text/escapes.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("escape codes of every kind are taken out of text") {
  CHECK(without_escapes("\x1b[1;38:5:2ma\x1b(B\x1b]0;title\ab\x1bPq\x1b\\\r\n\x1b[") == "ab\r\n");
}

TEST_CASE("a code that never ends takes no later line with it") {
  CHECK(without_escapes("a\x1b]0;title\nb\x1b[1\nc") == "a\nb\nc");
}

TEST_CASE("a token does not end inside a character") {
  CHECK(first_token("a\xe2\x96").bytes == "a");
  CHECK(first_token("\xe2\x96").kind == TerminalToken::Kind::unfinished);
  CHECK(first_token("\xe2\x96\x88").kind == TerminalToken::Kind::text);
  CHECK(first_token("\xe2\x96\n").bytes == "\xe2\x96");
}
