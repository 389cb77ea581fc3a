#include "launcher/job/job_state.hpp"
#include "unit/catch.hpp"
#include "unit/launcher/root.hpp"

using namespace xrun;

namespace {

Abort rank_2_left() { return {{}, AbortCause::peer_left, 2, "rank 2 left"}; }

}  // namespace

TEST_CASE_METHOD(Root, "the first failure ends the job, and the kills that follow do not count") {
  hear(RankEnded{0, {}});
  CHECK_FALSE(state.ending());
  hear(RankEnded{2, {.signal = SIGSEGV}});
  hear(RankEnded{1, {.signal = SIGTERM}});
  CHECK(state.status() == 139);
  CHECK(said == Words{"rank 2 on b was killed by SIGSEGV"});
  REQUIRE(broadcasts.size() == 1);
  CHECK(decode<Stop>(broadcasts[0]).signal == SIGTERM);
}

TEST_CASE_METHOD(Root, "a rank that left is blamed even when its victim's end is heard first") {
  hear(rank_2_left());
  hear(RankEnded{0, {.code = 9}});
  CHECK_FALSE(state.ending());
  hear(RankEnded{2, {.code = 42}});
  CHECK(state.status() == 42);
  CHECK(said == Words{"rank 2 on b exited with status 42"});
}

TEST_CASE_METHOD(Root, "a victim is blamed, with the reason, if the rank that left does not fail") {
  hear(rank_2_left());
  hear(RankEnded{0, {.code = 9}});
  if (GENERATE(true, false)) {
    hear(RankEnded{2, {}});
  } else {
    advance_to(5s);
  }
  CHECK(state.status() == 9);
  CHECK(said == Words{"rank 0 on a exited with status 9 after this error: rank 2 left"});
}

TEST_CASE_METHOD(Root, "a rank that aborted is blamed even when it is slow to exit") {
  hear(Abort{{}, AbortCause::requested, 2, "bad batch"});
  hear(RankEnded{0, {.code = 9}});
  hear(RankEnded{2, {.code = 42}});
  CHECK(state.status() == 42);
  CHECK(said == Words{"rank 2 on b exited with status 42 after this error: bad batch"});
}

TEST_CASE_METHOD(Root, "an error that all ranks got over does not colour a later failure") {
  hear(Abort{{}, AbortCause::own_deadline, 2, "too slow"});
  answer_call_query({});
  for (int child = 0; child < 2; ++child) hear(FenceArrival{{{.generation = 1}}});
  hear(RankEnded{1, {.code = 7}});
  CHECK(state.status() == 7);
  CHECK(said == Words{"rank 1 on a exited with status 7"});
}

TEST_CASE_METHOD(Root, "only a generation's first abort is passed on") {
  hear(rank_2_left());
  hear(Abort{{}, AbortCause::peer_left, 1, "rank 1 left"});
  REQUIRE(broadcasts.size() == 1);
  CHECK(decode<Abort>(broadcasts[0]).culprit == 2);
}

TEST_CASE_METHOD(Root, "a fence that an ended rank can never join ends the job") {
  const bool fence_first = GENERATE(true, false);
  if (fence_first) hear(FenceOpened{});
  hear(RankEnded{3, {}});
  if (!fence_first) hear(FenceOpened{});
  CHECK(state.status() == 1);
  CHECK_THAT(said.at(0), Mentions("rank 3 on b exited with status 0 while other ranks wait"));
}

TEST_CASE_METHOD(Root, "a released fence is forgotten") {
  hear(FenceOpened{});
  hear(FenceArrival{{}, {{"a", "1"}}});
  hear(FenceArrival{{}, {{"b", "2"}}});
  CHECK(decode<FenceRelease>(broadcasts.at(0)).entries.size() == 2);
  hear(RankEnded{3, {}});
  advance_to(1h);
  CHECK_FALSE(state.ending());
  CHECK(said.empty());
}

TEST_CASE_METHOD(Root, "late ranks are named in a warning, and again at the deadline") {
  hear(FenceOpened{});
  advance_to(10s);
  hear(Absent{{}, {2, 3}});
  advance_to(60s);
  CHECK(said == Words{"still waiting for ranks 2-3 on b to call xrun_init after 10 s"});
  hear(Absent{{}, {3}});
  answer_call_query({});
  CHECK(decode<StatusQuery>(broadcasts.back()).ranks == std::vector{3});
  answer_status_query();
  CHECK(state.status() == 124);
  CHECK_THAT(said.back(), Mentions("(--init-timeout) waiting for rank 3 on b"));
}

TEST_CASE_METHOD(Root, "only MPI's first fence has a deadline") {
  const FenceId init{Scope::of_mpi(0, 0), 0};
  hear(FenceOpened{init});
  advance_to(10s);
  hear(Absent{init, {3}});
  answer_call_query({});
  CHECK(said == Words{"still waiting for rank 3 on b to call MPI_Init after 10 s"});
  for (int child = 0; child < 2; ++child) hear(FenceArrival{init});

  hear(FenceOpened{{init.scope, 1}});
  advance_to(10h);
  CHECK(said.size() == 1);
  hear(RankEnded{2, {}});
  CHECK(state.status() == 1);
  CHECK_THAT(said.back(), Mentions("rank 2 on b exited with status 0 while other ranks wait"));
}

TEST_CASE_METHOD(Root, "a rank that leaves MPI unfinalized is blamed, not those who notice") {
  hear(Abort{Scope::of_mpi(0, 0), AbortCause::peer_left, 2});
  hear(Failure{9, "rank 0 aborted"});
  hear(Abort{Scope::of_mpi(0, 0), AbortCause::peer_left, 0});
  hear(RankEnded{0, {.code = 9}});
  CHECK_FALSE(state.ending());
  SECTION("it crashed") {
    hear(RankEnded{2, {.signal = SIGSEGV}});
    CHECK(state.status() == 139);
    CHECK(said == Words{"rank 2 on b was killed by SIGSEGV"});
  }
  SECTION("it exited with 0") {
    hear(RankEnded{2, {}});
    CHECK(state.status() == 1);
    CHECK(said == Words{"rank 2 on b exited with status 0 without calling MPI_Finalize"});
  }
  SECTION("its script lives on") {
    advance_to(5s);
    CHECK(state.status() == 1);
    CHECK(said == Words{"rank 2 on b ran a program that ended without calling MPI_Finalize"});
  }
}
