#include "launcher/diagnosis/calls/standstills.hpp"
#include "unit/catch.hpp"
#include "unit/launcher/calls.hpp"
#include "unit/launcher/root.hpp"

using namespace xrun;

namespace {

// One rank of four that is at a standstill in libxrun. Group 0 is the world, and 1 a part.
struct Still {
  explicit Still(int its_rank) : rank(its_rank) {
    for (const uint64_t id : {0, 1}) {
      calls.cohorts.push_back(
          {.group = GroupId::of_libxrun(0, id), .group_size = 4, .ranks = {rank}});
    }
    calls.traffic = {{.library = "libxrun", .ranks = {rank}}};
  }

  Still& waits(Kind kind, int peer, uint64_t id = 0) {
    const Call call = call_of({.sequence = 1, .root = peer, .kind = kind});
    if (call.is_collective()) calls.cohorts[id].issued = 1;
    calls.waits.push_back({.group = GroupId::of_libxrun(0, id),
                           .call = call,
                           .state = watch_blocked,
                           .ranks = {rank},
                           .neighbours = peer >= 0 ? RankSet{peer} : RankSet()});
    return *this;
  }
  Still& counts(Traffic::Peer line) {
    calls.traffic[0].peers.push_back(line);
    return *this;
  }

  int rank;
  CallSummary calls;
};

struct Standstills : Root {
  std::vector<int> deadlocked() const {
    const CallSummary calls = job_of({zero.calls, one.calls, two.calls, three.calls});
    const std::optional<Deadlock> deadlock = find_standstill({plan, calls});
    return deadlock ? deadlock->ranks : std::vector<int>();
  }

  Still zero{0}, one{1}, two{2}, three{3};
};

}  // namespace

TEST_CASE_METHOD(Standstills, "a cycle of receives is a deadlock only if nothing can break it") {
  zero.waits(Kind::receive, 1);
  one.waits(Kind::receive, 0, 1);
  REQUIRE(deadlocked() == std::vector{0, 1});
  SECTION("a message is on its way") { one.counts({.peer = 0, .sent = 1}); }
  SECTION("a rank's counts are unknown") { one.calls.traffic.clear(); }
  SECTION("a rank is not at a standstill") { one.calls.waits[0].state = watch_unsure; }
  SECTION("another of its waits can end") { one.waits(Kind::receive, 2); }
  SECTION("the sender has finalized, and taken its counts") {
    one.calls.cohorts[0].has_left = true;
  }
  CHECK(deadlocked().empty());
}

TEST_CASE_METHOD(Standstills, "a send can end if the receiver reads from the sender or anybody") {
  zero.waits(Kind::send, 1);
  one.waits(Kind::send, 0).counts({.group = 1, .peer = 0, .is_read = 1});
  REQUIRE(deadlocked() == std::vector{0, 1});
  one.counts({.peer = GENERATE(0, Signature::any_rank), .is_read = 1});
  CHECK(deadlocked().empty());
}

TEST_CASE_METHOD(Standstills, "a collective needs every member, and a receive from anybody one") {
  one.waits(Kind::receive, 0);
  two.waits(Kind::receive, 0);
  SECTION("a collective") {
    zero.waits(Kind::barrier, 3);
    CHECK(deadlocked().size() == 2);
  }
  SECTION("a receive") {
    zero.waits(Kind::receive, Signature::any_rank);
    CHECK(deadlocked().empty());
    three.waits(Kind::receive, 0);
    CHECK(deadlocked().size() == 2);
  }
}

TEST_CASE_METHOD(Standstills,
                 "a log that has dropped groups does not show that one was never made") {
  zero.waits(Kind::barrier, 1, 1);
  one.waits(Kind::receive, 0).calls.cohorts.pop_back();
  REQUIRE(deadlocked() == std::vector{0, 1});
  one.calls.cohorts[0].is_incomplete = true;
  CHECK(deadlocked().empty());
}
