#include "rendezvous/peer/mailbox.hpp"
#include "rendezvous/standalone/rank_assigner.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

StoreRequest request_of(int rank, StoreRequest::Operation operation, uint64_t sequence = 1) {
  return {.operation = operation,
          .key = "k",
          .amount = 5,
          .caller = {.rank = rank},
          .ranks = 3,
          .sequence = sequence};
}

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

TEST_CASE("an add whose message comes twice, or late, counts once") {
  using enum StoreRequest::Operation;
  peer::Mailbox mailbox(0, 3);
  const auto ask = [&](const StoreRequest& request) {
    return mailbox.take({.kind = peer::PeerMessage::Kind::store, .request = request})
        .from_store.value;
  };
  CHECK(ask(request_of(1, add)) == to_bytes(int64_t{5}));
  CHECK(ask(request_of(2, add)) == to_bytes(int64_t{10}));
  CHECK(ask(request_of(1, add)) == to_bytes(int64_t{5}));
  CHECK(ask(request_of(1, add, 2)) == to_bytes(int64_t{15}));
  ask(request_of(1, add));
  CHECK(ask(request_of(0, get)) == "15");
}

TEST_CASE("setting a key wakes those who still watch it, and the last to leave frees it") {
  using enum StoreRequest::Operation;
  EmbeddedStore store;
  store.apply(request_of(1, watch));
  store.apply(request_of(2, watch));
  store.apply(request_of(1, get));
  const std::vector<StoreCaller> woken = store.apply(request_of(0, put)).to_wake;
  REQUIRE(woken.size() == 1);
  CHECK(woken[0].rank == 2);
  CHECK(store.apply(request_of(0, put)).to_wake.empty());
  for (int rank = 0; rank < 3; ++rank) {
    CHECK(store.apply(request_of(rank, get)).reply.value);
    store.apply(request_of(rank, leave));
  }
  CHECK_FALSE(store.apply(request_of(0, get)).reply.value);
}

TEST_CASE("free ranks go node by node, whatever the order of arrival") {
  CHECK(ranks_given_to({{.host = "n10"}, {.host = "n9"}, {.host = "n10"}, {.host = "n9"}}) ==
        std::vector{2, 0, 3, 1});
  CHECK(ranks_given_to({{.host = "a"}, {.host = "z"}, {.rank = 0, .host = "z"}}) ==
        std::vector{2, 1, 0});
}
