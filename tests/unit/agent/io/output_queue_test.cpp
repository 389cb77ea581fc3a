#include "agent/io/output_queue.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("output waits for credit, and a source is repaid only when its frame leaves") {
  int sent = 0;
  std::vector<int> repaid;
  OutputQueue queue([&](const Frame&) { ++sent; },
                    [&](int source, int64_t) { repaid.push_back(source); });
  const Frame large = encode(Output{.bytes = std::string(output_window, 'x')});
  queue.push(1, large);
  queue.push(2, large);
  queue.push(3, large);
  CHECK(repaid == std::vector{1});
  queue.add_credit(output_cost(large));
  CHECK(repaid == std::vector{1, 2});
  queue.discard_from_now_on();
  CHECK(repaid == std::vector{1, 2, 3});
  CHECK(sent == 2);
}
