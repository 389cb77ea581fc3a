#include "rendezvous/standalone/rank_assigner.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

std::vector<int> ranks_given_to(const std::vector<standalone::RankRequest>& requests) {
  std::vector<int> ranks(requests.size(), -1);
  const auto obtain_rank = [&](standalone::RankAssigner::Id id, const Frame& frame) {
    ranks[id] = decode<standalone::RankAssignment>(frame).rank;
  };
  standalone::RankAssigner assigner(static_cast<int>(requests.size()),
                                    {obtain_rank, [](const auto&) {}});
  for (size_t id = 0; id < requests.size(); ++id) assigner.add(id, requests[id]);
  return ranks;
}

}  // namespace

TEST_CASE("free ranks go node by node, whatever the order of arrival") {
  CHECK(ranks_given_to({{.host = "n10"}, {.host = "n9"}, {.host = "n10"}, {.host = "n9"}}) ==
        std::vector{2, 0, 3, 1});
  CHECK(ranks_given_to({{.host = "a"}, {.host = "z"}, {.rank = 0, .host = "z"}}) ==
        std::vector{2, 1, 0});
}
