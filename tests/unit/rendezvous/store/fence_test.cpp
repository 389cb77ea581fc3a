#include "rendezvous/store/fence_state.hpp"
#include "rendezvous/store/fenced_store.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("a fence is complete when each rank and subtree has come, however often a rank repeats") {
  FenceState fence(std::vector{4, 5}, 1);
  CHECK(fence.arrive(5, {{"a", "first"}}));
  CHECK_FALSE(fence.arrive(5, {{"b", "repeated"}}));
  CHECK_FALSE(fence.arrive(6));
  CHECK(fence.absent_ranks() == std::vector{4});
  fence.arrive(4);
  CHECK_FALSE(fence.is_complete());
  fence.subtree_arrives({{"a", "second"}, {"c", "below"}});
  CHECK(fence.is_complete());
  CHECK(fence.entries() == Entries{{"a", "first"}, {"c", "below"}});
}

TEST_CASE("only its own rank sees a put before the fence") {
  FencedStore store;
  store.put(1, "k", "v");
  CHECK(store.get(1, "k") == "v");
  CHECK_FALSE(store.get(2, "k"));
  CHECK(store.take_unfenced(2).empty());
  store.merge(store.take_unfenced(1));
  CHECK(store.get(2, "k") == "v");
  CHECK(store.take_unfenced(1).empty());
}

TEST_CASE("a later fence replaces some values and keeps the others") {
  FencedStore store;
  store.merge({{"a", "1"}, {"b", "1"}});
  store.merge({{"b", "2"}, {"c", "2"}});
  CHECK(store.get(0, "a") == "1");
  CHECK(store.get(0, "b") == "2");
  CHECK(store.get(0, "c") == "2");
}
