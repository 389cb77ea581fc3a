#include "rendezvous/client/deadline.hpp"

#include <thread>

#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("a long gap between two looks at a deadline counts for little") {
  Deadline pausing(20ms, 1ms);
  Deadline running(20ms, 1h);
  std::this_thread::sleep_for(25ms);
  CHECK_FALSE(pausing.has_expired());
  CHECK(running.has_expired());
  CHECK(running.left_up_to(1s) == 0s);
}

TEST_CASE("a deadline with no limit never expires, and warns once") {
  Deadline deadline(0s, 1s, 1h);
  CHECK_FALSE(deadline.has_expired());
  CHECK(deadline.left_up_to(3s) == 3s);
  CHECK_FALSE(deadline.should_warn(2h));
  CHECK(deadline.should_warn(1h));
  CHECK_FALSE(deadline.should_warn(1h));
}
