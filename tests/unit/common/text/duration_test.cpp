#include "common/text/duration.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("durations take units, and never round down to 'off'") {
  CHECK(parse_duration("90") == 90s);
  CHECK(parse_duration("1.5s") == 1500ms);
  CHECK(parse_duration("5m") == 5min);
  CHECK(parse_duration("1h") == 1h);
  CHECK(parse_duration("0") == 0s);
  CHECK(parse_duration("0.00001") == 1ms);
  CHECK(parse_duration(".5") == 500ms);
  CHECK(parse_duration("2. min") == 2min);
  CHECK(parse_duration("4.03") == 4030ms);
  for (const char* bad :
       {"", "s", ".", "1.2.3", "-1", "5x", "nan", "inf", "1e3", "99999999999999999999h"}) {
    CAPTURE(bad);
    CHECK_FALSE(parse_duration(bad));
  }
}
