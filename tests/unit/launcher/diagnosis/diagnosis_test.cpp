#include "launcher/job/job_state.hpp"
#include "rendezvous/protocol/silence.hpp"
#include "unit/catch.hpp"
#include "unit/launcher/calls.hpp"
#include "unit/launcher/root.hpp"

using namespace xrun;

TEST_CASE_METHOD(Root, "the warning names the rank that is behind, once, whoever reports it") {
  const CallSummary calls =
      job_of({in_libxrun(0, 8, 2), in_libxrun(1, 8, 0), in_libxrun(2, 8, 3), in_libxrun(3, 7, {})});
  for (const char* topic : {"call 8", "call 9"}) {
    hear(Notice{topic, "rank 1 has waited for rank 0", Notice::Kind::slow_call});
    answer_call_query(calls);
    if (broadcasts.back().type == StatusQuery::type) answer_status_query({sleeping(3)});
  }
  CHECK(said == Words{"still waiting for rank 3 on b in call 8, barrier; it last called #7 barrier",
                      "  rank 3 on b: pid 103, sleeping, no output"});
  CHECK_FALSE(state.ending());
}

TEST_CASE_METHOD(Root, "the root goes by a notice's kind, whatever its topic says") {
  hear(Notice{"slow call 8", "shown at once"});
  hear(Notice{"unreachable peer", "shown too"});
  CHECK(said == Words{"shown at once", "shown too"});
  CHECK(broadcasts.empty());

  hear(Notice{"", "0 cannot reach 2", Notice::Kind::unreachable_peer});
  answer_status_query();
  CHECK(state.reason() == "0 cannot reach 2, though both hosts reach the launcher");
}

TEST_CASE_METHOD(Root, "a silent agent is named by its host") {
  hear(ChildSilent{AgentId{1}});
  CHECK(said == Words{"the agent on b has been silent for 10 s"});
  CHECK_THROWS_AS(hear(ChildSilent{AgentId{2}}), ProtocolError);
}

TEST_CASE_METHOD(Root, "a stall ends the job even if no rank exits and no agent answers") {
  hear(Abort{{}, AbortCause::deadline, 2, "too slow"});
  advance_to(1min);
  CHECK(state.status() == 124);
  CHECK(said == Words{"too slow"});
  CHECK(broadcasts.back().type == Stop::type);
}

TEST_CASE_METHOD(Root, "a rank stuck inside the call is told from one that has got through it") {
  const CallSummary calls = job_of(
      {in_libxrun(0, 8, 2), in_libxrun(1, 8, {}), in_libxrun(2, 8, {}), in_libxrun(3, 9, 2)});
  CHECK(explain_stall({plan, calls}, any_wait).value().culprits == std::vector{2});
}

TEST_CASE_METHOD(Root, "a silent host is blamed only if no rank is behind") {
  CallSummary calls = job_of({in_libxrun(0, 8, 2), in_libxrun(1, 8, 0)}, 1);
  CHECK_THAT(explain_stall({plan, calls}, any_wait).value().wait.as_warning(),
             Mentions("ranks 2-3 on b") && Mentions("does not answer"));
  calls = job_of({in_libxrun(0, 8, 2), in_libxrun(1, 7, {})}, 1);
  CHECK(explain_stall({plan, calls}, any_wait).value().culprits == std::vector{1});
}

TEST_CASE_METHOD(Root,
                 "a mismatch waits a moment, but not long, for ranks that have yet to arrive") {
  hear(Abort{{}, AbortCause::mismatch, 1, "0 and 1 differ"});
  for (Duration time = 1s; broadcasts.back().type != Abort::type && time < 10s; time += 1s) {
    answer_call_query(job_of({in_libxrun(0, 5, {}, 9), in_libxrun(1, 5, {}, 4),
                              in_libxrun(2, 5, 3, 4), in_libxrun(3, 4, {})}));
    if (broadcasts.back().type != Abort::type) advance_to(now + 700ms);
  }
  const auto abort = decode<Abort>(broadcasts.back());
  CHECK(abort.culprit == 0);
  CHECK(abort.reason ==
        "ranks disagree on call 5: rank 0 on a calls allgather(9 x u8) but ranks 1-2 on a, b call "
        "allgather(4 x u8); rank 3 on b had not reached it");
}

TEST_CASE_METHOD(Root, "evidence of an out-of-memory kill is told") {
  hear(ExitDetails{2, "the kernel says so"});
  hear(RankEnded{2, {.signal = SIGKILL}});
  CHECK(
      said ==
      Words{"rank 2 on b was killed by SIGKILL, probably for lack of memory: the kernel says so"});
  CHECK(state.closing_summary().empty());
  state.note_output();
  CHECK(state.closing_summary() == Words{"summary: " + said[0]});
}

TEST_CASE_METHOD(Root, "a rank that left and was then killed by us does not set the status") {
  hear(Abort{{}, AbortCause::peer_left, 2, "rank 2 left"});
  hear(RankEnded{0, {.code = 9}});
  advance_to(3s);
  const int signal = GENERATE(SIGTERM, SIGKILL);
  if (signal == SIGKILL) advance_to(1min);
  hear(RankEnded{2, {.signal = signal}});
  CHECK(state.status() == 9);
}

TEST_CASE_METHOD(Root, "a node whose ranks have all ended is neither awaited nor called silent") {
  std::optional<RankStatuses> taken;
  hear(RankEnded{2, {}});
  state.collector().take({}, [&](const RankStatuses& statuses) { taken = statuses; });
  hear(StatusReply{decode<StatusQuery>(broadcasts.back()).id, 0});
  CHECK_FALSE(taken);
  hear(RankEnded{3, {}});
  CHECK(taken.value().silent_nodes.empty());
  CHECK(taken->ranks.at(3).phase == RankPhase::ended);
}

TEST_CASE_METHOD(Root, "a rank that called MPI_Abort is the culprit, and its last words are kept") {
  hear(Failure{7, "rank 2 on b called MPI_Abort", true, 2});
  hear(ExitDetails{2, "", {{"no convergence"}}});
  CHECK(state.culprit() == 2);
  CHECK(state.closing_summary().back() == "  | no convergence");
}

TEST_CASE_METHOD(Root, "a rank held up inside xrun_init is not named as late") {
  hear(FenceOpened{{{}, 1}});
  advance_to(10s);
  hear(Absent{{{}, 1}, {2, 3}});
  answer_call_query(job_of({in_libxrun(2, 0, {}), in_libxrun(3, 0, 2)}));
  CHECK_THAT(said.at(0), Mentions("waiting for rank 2 on b "));
}

TEST_CASE_METHOD(Root, "a query for some ranks' stacks waits only for their nodes") {
  std::optional<RankStatuses> taken;
  state.collector().take({.wants_stacks = true, .ranks = {3}},
                         [&](const RankStatuses& statuses) { taken = statuses; });
  hear(StatusReply{decode<StatusQuery>(broadcasts.back()).id, 1, {{.rank = 3}}});
  REQUIRE(taken);
  CHECK(taken->ranks.contains(3));
  CHECK(taken->silent_nodes.empty());
}

TEST_CASE_METHOD(Root, "a rank on another host is said to have left only if it has") {
  hear(Abort{{}, AbortCause::peer_left, 2, "rank 2 left", 0});
  const auto answer = [this](const CallSummary& calls) {
    hear(StatusReply{decode<StatusQuery>(broadcasts.back()).id, 1, {sleeping(2)}, calls});
  };
  answer(in_libxrun(2, 8, 0));
  advance_to(1s);
  SECTION("it is still there") {
    answer(in_libxrun(2, 8, 0));
    CHECK((state.status() == 125 && !state.culprit()));
    CHECK_THAT(said.at(0), Mentions("connection between rank 0 on a and rank 2 on b"));
  }
  SECTION("it was on its way out") {
    answer({});
    CHECK(decode<Abort>(broadcasts.back()).reason == "rank 2 left");
  }
}
