#include "agent/process/parallel_tasks.hpp"

#include <latch>
#include <stdexcept>
#include <vector>

#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("every task runs once, also when the threads are used again") {
  ParallelTasks tasks;
  for (const size_t threads : {1, 2, 100, 3}) {
    for (const size_t count : {0, 1, 500}) {
      std::vector<int> runs(count);
      tasks.run(count, threads, [&](size_t number) { ++runs[number]; });
      CHECK(runs == std::vector(count, 1));
    }
  }
}

TEST_CASE("of tasks that fail side by side the lowest is reported, and no more are begun") {
  constexpr size_t threads = ParallelTasks::most_threads;
  std::latch all_under_way(threads);
  std::vector<int> runs(threads + 1);
  const auto fail_together = [&](size_t number) {
    ++runs[number];
    if (number < threads) all_under_way.arrive_and_wait();
    throw std::runtime_error(std::to_string(number));
  };
  CHECK_THROWS_WITH(ParallelTasks().run(runs.size(), threads, fail_together), "0");
  CHECK(runs.back() == 0);
}
