#include "benchmarks/scale/simulation.hpp"
#include "unit/catch.hpp"

using namespace xrun::simulation;

namespace {

std::vector<int64_t> counts_of(const Step& step) {
  std::vector<int64_t> counts;
  for (const Cost& cost : {step.root, step.first_agent, step.last_agent})
    counts.insert(counts.end(), {cost.frames_in, cost.frames_out, cost.bytes_in, cost.bytes_out});
  return counts;
}

// Each look at a long stall takes seconds under the sanitizers.
std::vector<Step> simulate_briefly(Setting setting) {
  setting.stall_seconds = 2;
  setting.ranks_per_node = 2;
  return simulate(setting);
}

}  // namespace

// Both trees are full, with three levels and with five.
TEST_CASE("traffic grows no faster than the job, and rounds with the depth of the tree") {
  const uint32_t seed = GENERATE(1, 2);
  const auto small = simulate_briefly({.nodes = 84, .fanout = 4, .encrypts = false, .seed = seed});
  const auto large =
      simulate_briefly({.nodes = 1364, .fanout = 4, .encrypts = false, .seed = seed});
  constexpr int64_t growth = 18;  // 16.2 times the nodes, with longer numbers
  for (size_t i = 0; i < small.size(); ++i) {
    INFO(small[i].name);
    CHECK(large[i].rounds <= 2 * small[i].rounds);
    const std::vector<int64_t> before = counts_of(small[i]);
    const std::vector<int64_t> after = counts_of(large[i]);
    for (size_t count = 0; count < before.size(); ++count)
      CHECK(after[count] <= growth * before[count]);
    CHECK(large[i].last_agent.frames_in == small[i].last_agent.frames_in);
  }
}

TEST_CASE("every failure costs the root frames by its children, not by the ranks") {
  const auto small = simulate_briefly({.nodes = 8 + 64 + 128, .fanout = 8, .encrypts = false});
  const auto large = simulate_briefly({.nodes = 8 + 64 + 512, .fanout = 8, .encrypts = false});
  size_t checked = 0;
  for (size_t i = 0; i < small.size(); ++i) {
    if (small[i].name == "Planning" || small[i].name == "Start-up") continue;
    INFO(small[i].name);
    CHECK(large[i].root.frames_in <= small[i].root.frames_in * 3 / 2);
    ++checked;
  }
  CHECK(checked == 8);
}

TEST_CASE("start-up costs the root one announcement for each node, and few other frames") {
  constexpr int nodes = 8 + 64 + 200;
  const Step start = simulate_briefly({.nodes = nodes, .fanout = 8}).at(1);
  REQUIRE(start.name == "Start-up");
  CHECK(start.root.frames_in <= nodes + 8 * 16);
}

TEST_CASE("nodes that pass the job's tables on unread send what whole ones do") {
  const auto sampled = simulate_briefly({.nodes = 50, .fanout = 3, .encrypts = false});
  const auto whole =
      simulate_briefly({.nodes = 50, .fanout = 3, .encrypts = false, .all_nodes_whole = true});
  for (size_t i = 0; i < whole.size(); ++i) {
    CHECK(sampled[i].rounds == whole[i].rounds);
    CHECK(counts_of(sampled[i]) == counts_of(whole[i]));
  }
}
