#include "agent/inspection/activity_sampler.hpp"

#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("samples get rarer with a job's age and size") {
  CHECK(sampling_interval(2s, 8, 8) == 50ms);
  CHECK(sampling_interval(2s, 128, 128) == 400ms);
  CHECK(sampling_interval(2s, 10'000, 8) == 1600ms);
  CHECK(sampling_interval(5min, 8, 8) == 800ms);
  CHECK(sampling_interval(7 * 24h, 8, 8) == 6400ms);
}
