#include "rendezvous/store/immediate_store.hpp"

#include "unit/catch.hpp"
#include "unit/rendezvous/store_request.hpp"

using namespace xrun;

TEST_CASE("setting a key wakes those who still watch it, and the last to leave frees it") {
  using enum StoreRequest::Operation;
  ImmediateStore store;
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

TEST_CASE("a key costs its bytes and a fixed sum, and a watch costs nothing") {
  using enum StoreRequest::Operation;
  ImmediateStore store({.capacity = 12, .cost_of_key = 10});
  const auto has_room = [&](const std::string& value) {
    StoreRequest request = request_of(0, put);
    request.value = value;
    return store.apply(request).reply.outcome == StoreReply::Outcome::done;
  };
  store.apply(request_of(1, watch));
  CHECK_FALSE(has_room("vv"));
  CHECK(has_room("v"));
  CHECK(has_room("w"));
  CHECK(store.apply(request_of(1, get)).reply.value == "w");
}
