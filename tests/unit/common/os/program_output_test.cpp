#include "common/os/program_output.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("capturing gives nothing for a program that fails, is missing or is late") {
  CHECK_FALSE(capture_output({"false"}, {}, 30s));
  CHECK_FALSE(capture_output({"no-such-program"}, {}, 30s));
  CHECK_FALSE(capture_output({"sleep", "100"}, {}, 20ms));
}
