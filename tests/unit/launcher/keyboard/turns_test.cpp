#include "launcher/keyboard/turns.hpp"

#include "unit/catch.hpp"

namespace xrun {
namespace {

KeyboardWanted stop_of(int rank, int spawn = 0) { return {.id = {{rank, spawn}}, .host = "a"}; }

}  // namespace

TEST_CASE("a rank that stops again goes behind those that were waiting") {
  Turns turns;
  for (const int rank : {2, 0, 1}) turns.want(stop_of(rank));
  REQUIRE(turns.pass_on());
  CHECK(turns.describe() == "rank 0 on a has the keyboard; ranks 1-2 wait for it");
  CHECK_FALSE(turns.pass_on());
  std::vector<int> order;
  for (int i = 0; i < 4; ++i) {
    const KeyboardWanted last = turns.holder().value();
    turns.give_back({last.id});
    turns.want(last);
    REQUIRE(turns.pass_on());
    order.push_back(turns.holder().value().id.rank.rank);
  }
  CHECK(order == std::vector{1, 2, 0, 1});
}

TEST_CASE("only a long step yields the keyboard, and lets the deadlines go on") {
  Turns turns;
  turns.want(stop_of(0));
  turns.pass_on();
  turns.give_back({stop_of(0).id, true});
  CHECK(turns.cause_of_pause() != nullptr);
  turns.note_long_step();
  CHECK(turns.cause_of_pause() == nullptr);
  CHECK(turns.is_holder(stop_of(0).id));

  turns.want(stop_of(0));
  turns.want(stop_of(3, 1));
  turns.note_long_step();  // of the step before
  turns.give_back({stop_of(0).id, true});
  CHECK_FALSE(turns.pass_on());
  CHECK(turns.describe() == "rank 0 on a has the keyboard; rank 3 of spawn 1 waits for it");
  turns.note_long_step();
  CHECK(turns.pass_on());
}

TEST_CASE("a debugger that ends while it waits, or is elsewhere, gets no turn") {
  Turns turns;
  KeyboardWanted attached = stop_of(1);
  attached.when = KeyboardWanted::When::never;
  turns.want(attached);
  turns.want(stop_of(2));
  turns.give_back({stop_of(2).id});
  CHECK_FALSE(turns.pass_on());
  CHECK(turns.cause_of_pause() != nullptr);
  turns.give_back({attached.id});
  CHECK(turns.cause_of_pause() == nullptr);
}

}  // namespace xrun
