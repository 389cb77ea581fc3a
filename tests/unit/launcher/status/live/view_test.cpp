#include "launcher/status/live/followers.hpp"
#include "unit/catch.hpp"
#include "unit/launcher/plan_from.hpp"

using namespace xrun;

namespace {

// Each rank uses one CPU, makes 20 calls a second and waits for half of the time.
Snapshot steady_job(int ranks, Duration age) {
  Snapshot snapshot{{.id = "id", .state = "running"}};
  for (int rank = 0; rank < ranks; ++rank) {
    snapshot.statuses.ranks[rank] = {
        .rank = rank,
        .phase = RankPhase::joined,
        .state = 'R',
        .cpu_time = age,
        .memory_bytes = int64_t{3} << 29,
        .gpu_use = GpuUse{97, int64_t{61} << 30},
        .meter = CallMeter{static_cast<uint64_t>(age / 50ms), age / 2}};
  }
  return snapshot;
}

std::string drawn(const LiveView& view, int rows) {
  std::string text = "\n";
  for (const ViewLine& line : draw_view(view, rows, 0)) text += line.text + "\n";
  return text;
}

}  // namespace

TEST_CASE("rates cover the last seconds, and survive a total that falls back") {
  Rates rates;
  const auto update = [&](Duration now, Duration total) {
    return rates.update(steady_job(1, total).statuses, now).front();
  };
  CHECK(!update(100s, 50s).cpu_percent);
  const Figures steady = update(102s, 52s);
  CHECK(steady.cpu_percent == 100);
  CHECK(steady.calls_per_second == 20);
  CHECK(steady.waiting_share == 0.5);
  CHECK(update(104s, 1s).cpu_percent == 50);
  CHECK(update(110s, 1s).cpu_percent == 0);
  CHECK(update(120s, 11s).cpu_percent == 100);
}

TEST_CASE("10,000 ranks fit any window, with every kind of odd rank before the typical rest") {
  const Plan plan = plan_from("-H gpu[0001-1250]:8 train");
  ViewMaker maker;
  LiveView view;
  for (const Duration age : {10s, 15s, 20s}) {
    Snapshot snapshot = steady_job(10'000, age);
    snapshot.statuses.ranks[7001].meter->waited = age / 50;
    snapshot.statuses.silent_nodes = {2};
    for (int rank = 16; rank < 24; ++rank)
      snapshot.statuses.ranks[rank] = {.rank = rank, .phase = RankPhase::unknown};
    view = maker.next(plan, snapshot, age);
  }
  CHECK(drawn(view, 8) == R"(
job id, pid 0: running
RANK    HOST     PHASE        CPU   MEM   GPU  GMEM  CALLS/S  WAIT  WHY ODD      LAST CALL
16      gpu0003  no answer      -     -     -     -        -     -  silent host  -
17      gpu0003  no answer      -     -     -     -        -     -  silent host  -
(6)     gpu0003  no answer      -     -     -     -        -     -  silent host  -
7001    gpu0876  joined      100%  1.5G   97%   61G       20    2%  waits less   -
(9991)  (1249)   joined      100%  1.5G   97%   61G       20   50%  typical      -
no answer from gpu0003
)");
  for (const int rows : {3, 4, 5, 7, 12, 50}) {
    for (const int columns : {1, 20}) CHECK(std::ssize(draw_view(view, rows, columns)) <= rows);
  }
}

TEST_CASE("a large or slow job is read less often") {
  CHECK(pause_between_readings(8, 5ms) == 1s);
  CHECK(pause_between_readings(8, 300ms) == 3s);
  CHECK(pause_between_readings(10'000, 100ms) == 5s);
  CHECK(pause_between_readings(1'000'000, 0s) == 10s);
}
