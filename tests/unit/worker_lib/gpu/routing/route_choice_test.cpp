#include "worker_lib/gpu/routing/route_choice.hpp"

#include "unit/catch.hpp"
#include "worker_lib/gpu/routing/report.hpp"
#include "worker_lib/gpu/runtime/nccl_library.hpp"

using namespace xrun;
using namespace xrun::worker;

namespace {

// Two nodes with two ranks each, and a GPU for each rank.
AllFacts four_ranks() {
  AllFacts facts;
  for (int rank = 0; rank < 4; ++rank) {
    facts.push_back({.node = rank / 2,
                     .host = rank < 2 ? "a" : "b",
                     .uuid = "GPU-" + std::to_string(rank),
                     .bus_id = rank % 2 == 0 ? "0000:10:00.0" : "0000:20:00.0",
                     .driver_version = 12040,
                     .nccl_version = 22809,
                     .settings = settings_to_share({}, {}),
                     .job_rank = rank,
                     .peer_access = {XRUN_PEER_ACCESS, XRUN_PEER_ACCESS}});
  }
  return facts;
}

}  // namespace

TEST_CASE("equal bus ids on different nodes are different GPUs") {
  const RouteChoice choice = choose_route(four_ranks());
  CHECK(choice.route == XRUN_ROUTE_NCCL);
  CHECK(choice.warnings.empty());
}

TEST_CASE("two MIG instances of one GPU, or one GPU under two host names, are staged") {
  AllFacts facts = four_ranks();
  SECTION("MIG") { facts[3].bus_id = facts[2].bus_id; }
  SECTION("two names") { facts[2].uuid = facts[0].uuid; }
  CHECK(choose_route(facts).route == XRUN_ROUTE_STAGED);
}

TEST_CASE("NCCL_MULTI_RANK_GPU_ENABLE counts only where NCCL knows it") {
  AllFacts facts = four_ranks();
  facts[1].bus_id = facts[0].bus_id;
  for (RankFacts& rank : facts) rank.settings["NCCL_MULTI_RANK_GPU_ENABLE"] = "1";
  CHECK(choose_route(facts).route == XRUN_ROUTE_STAGED);
  for (RankFacts& rank : facts) rank.nccl_version = 23001;
  CHECK(choose_route(facts).route == XRUN_ROUTE_NCCL);
}

TEST_CASE("another release of libxrun is refused") {
  AllFacts facts = four_ranks();
  facts[0].release = "9.9";
  CHECK_THROWS_WITH(choose_route(facts), Mentions("the version of libxrun: " XRUN_VERSION
                                                  " for ranks 1-3 on a, b; 9.9 for rank 0 on a"));
}

TEST_CASE("NCCL's settings do not matter on the staged route") {
  AllFacts facts = four_ranks();
  facts[0].settings["NCCL_ALGO"] = "Ring";
  CHECK_THROWS_WITH(choose_route(facts), Mentions("NCCL_ALGO"));
  facts[3].nccl_version = 0;
  CHECK(choose_route(facts).route == XRUN_ROUTE_STAGED);
}

TEST_CASE("a blocking NCCL gets a warning") {
  AllFacts facts = four_ranks();
  facts[2].settings = settings_to_share({}, {{"NCCL_COMM_BLOCKING", "1"}});
  CHECK_THAT(choose_route(facts).warnings.at(0).text, Mentions("no deadline"));
}

TEST_CASE("peers hidden by Slurm name Slurm's flags") {
  AllFacts facts = four_ranks();
  CHECK_FALSE(warn_of_hidden_peers(facts));
  facts[3].peer_access[0] = XRUN_PEER_HIDDEN;
  facts[3].binder = RankFacts::Binder::slurm;
  CHECK_THAT(warn_of_hidden_peers(facts).value(),
             Mentions("rank 3 on b") && Mentions("--gpus-per-task"));
}

TEST_CASE("NCCL's versions are read in both numberings") {
  CHECK(nccl::version_text(2708) == "2.7.8");
  CHECK(nccl::version_text(22809) == "2.28.9");
}
