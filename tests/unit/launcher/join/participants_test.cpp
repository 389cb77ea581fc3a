#include "launcher/join/participants.hpp"

#include "unit/catch.hpp"

using namespace xrun;

namespace {

JoinRequest request_from(std::string host, std::optional<int> node_rank = {}, int nodes = 4) {
  return {.host = std::move(host),
          .node_rank = node_rank,
          .least_nodes = nodes,
          .most_nodes = nodes,
          .ranks = 1,
          .command = {.argv = {"train"}}};
}

}  // namespace

TEST_CASE("nodes keep the ranks that they name, and the others fill the gaps by name") {
  Participants participants(request_from("z"));
  participants.add(1, request_from("node10"));
  participants.add(2, request_from("a", 2));
  CHECK_FALSE(participants.has_enough());
  participants.add(3, request_from("node9"));
  CHECK(participants.is_full());
  CHECK(participants.in_order() == std::vector{0, 3, 2, 1});
}

TEST_CASE("missing nodes are named by rank if all have one, and otherwise counted") {
  Participants ranked(request_from("a", 0));
  ranked.add(1, request_from("c", 2));
  CHECK(ranked.wait().as_status() == "waiting for node ranks 1,3 to join; 2 of 4 here: a, c");
  Participants unranked(request_from("a"));
  CHECK(unranked.wait().as_status() == "waiting for 3 more nodes to join; 1 of 4 here: a");
}

TEST_CASE("a node rank is free again once its xrun has left") {
  Participants participants(request_from("a", 0));
  participants.add(1, request_from("b", 1));
  CHECK_THROWS_WITH(participants.add(2, request_from("c", 1)),
                    "two xruns have node rank 1, on b and on c; give each its own --node-rank");
  participants.remove(1);
  participants.add(3, request_from("c", 1));
  CHECK(participants.in_order() == std::vector{0, 3});
}

TEST_CASE("a request that does not fit the job is refused") {
  Participants participants(request_from("a"));
  CHECK_THROWS_WITH(participants.add(1, request_from("b", {}, 3)),
                    "--nnodes is 4 on a, but 3 on b");
  CHECK_THROWS_AS(participants.add(1, request_from("b", 4)), ProtocolError);
  JoinRequest other = request_from("b");
  CHECK_FALSE(participants.why_foreign(other));
  other.command.torchrun.run_id = "7";
  CHECK(participants.why_foreign(other));
}
