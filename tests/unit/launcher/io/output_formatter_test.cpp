#include "launcher/io/output_formatter.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("a writer who cuts into an unfinished line gets a line of its own") {
  OutputFormatter file;
  CHECK(file.format(0, "", "name? ") == "name? ");
  CHECK(file.format(0, "", "still me") == "still me");
  CHECK(file.format(1, "", "whole\n") == "\nwhole\n");
  CHECK(file.format(0, "", "\r10%") == "\r10%");
  CHECK(file.format(1, "", "\r20%") == "\r20%");
}

TEST_CASE("a prefix begins each line and each redraw, once") {
  OutputFormatter file;
  CHECK(file.format(0, "[0] ", "a\r\n\nb") == "[0] a\r\n[0] \n[0] b");
  CHECK(file.format(0, "[0] ", "c\rd\n") == "c\r[0] d\n");
}
