#include "rendezvous/status/call_gatherer.hpp"

#include "unit/catch.hpp"

using namespace xrun;

namespace {

struct Relay {
  std::vector<Frame> sent;
  std::function<void()> time_out;
  CallRelay relay{0,
                  2,
                  {[this](const Frame& frame) { sent.push_back(frame); },
                   [this](Duration, std::function<void()> then) { time_out = std::move(then); }}};

  void child_says(int id, int agent) {
    relay.from_child(encode(CallReply{id, agent, {.nodes = {agent}}}));
  }
  RankSet nodes_sent() const { return decode<CallReply>(sent.back()).summary.nodes; }
};

}  // namespace

TEST_CASE_METHOD(Relay, "a subtree answers once, and its finished children by their last words") {
  child_says(CallReply::last, 1);
  relay.begin({.id = 7});
  relay.answer(7, {.nodes = {0}});
  CHECK(sent.empty());
  child_says(GENERATE(7, CallReply::last), 2);
  time_out();
  CHECK((sent.size() == 1 && nodes_sent() == RankSet{0, 1, 2}));
}

TEST_CASE_METHOD(Relay, "a child that answers and then finishes counts once") {
  relay.begin({.id = 7});
  child_says(7, 1);
  child_says(CallReply::last, 1);
  relay.answer(7, {.nodes = {0}});
  CHECK(sent.empty());
  time_out();
  CHECK(nodes_sent() == RankSet{0, 1});
}

TEST_CASE_METHOD(Relay, "one alarm goes up between two queries") {
  relay.raise_alarm();
  relay.from_child(encode(CallAlarm{}));
  CHECK(sent.size() == 1);
  relay.begin({.id = 7});
  relay.from_child(encode(CallAlarm{}));
  CHECK(sent.size() == 2);
}

TEST_CASE("a summary that names a rank beyond the job is refused") {
  CHECK_NOTHROW(check_summary({.waits = {{.sources = {3}, .ranks = {0}}}}, 1, 4));
  CHECK_THROWS_AS(check_summary({.waits = {{.sources = {4}, .ranks = {0}}}}, 1, 4), ProtocolError);
  CHECK_THROWS_AS(check_summary({.cohorts = {{.ranks = {4}}}}, 1, 4), ProtocolError);
  CHECK_THROWS_AS(check_summary({.nodes = {-1}}, 1, 4), ProtocolError);
}
