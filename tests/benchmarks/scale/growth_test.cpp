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

}  // namespace

// Both trees are full, with three levels and with five.
TEST_CASE("traffic grows no faster than the job, and rounds with the depth of the tree") {
  const uint32_t seed = GENERATE(1, 2);
  const auto small = simulate({.nodes = 84, .fanout = 4, .encrypts = false, .seed = seed});
  const auto large = simulate({.nodes = 1364, .fanout = 4, .encrypts = false, .seed = seed});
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

TEST_CASE("a failure costs the root two frames for each rank, and a query one for each node") {
  constexpr int nodes = 100;
  const std::map<std::string, int> frames_per_node = {{"The two fences of `xrun_init`", 1},
                                                      {"A rank crashes", 16},
                                                      {"A rank never calls `xrun_init`", 19},
                                                      {"A rank stalls", 18}};
  size_t checked = 0;
  for (const Step& step : simulate({.nodes = nodes, .fanout = 4})) {
    if (!frames_per_node.contains(step.name)) continue;
    INFO(step.name);
    CHECK(step.root.frames_in / nodes == frames_per_node.at(step.name));
    ++checked;
  }
  CHECK(checked == frames_per_node.size());
}

TEST_CASE("nodes that pass the job's tables on unread send what whole ones do") {
  const auto sampled = simulate({.nodes = 50, .fanout = 3, .encrypts = false});
  const auto whole =
      simulate({.nodes = 50, .fanout = 3, .encrypts = false, .all_nodes_whole = true});
  for (size_t i = 0; i < whole.size(); ++i) {
    CHECK(sampled[i].rounds == whole[i].rounds);
    CHECK(counts_of(sampled[i]) == counts_of(whole[i]));
  }
}
