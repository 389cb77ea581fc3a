#include <cmath>

#include "unit/catch.hpp"
#include "unit/launcher/calls.hpp"
#include "unit/launcher/root.hpp"

using namespace xrun;

namespace {

struct WatchingRoot : Root {
  // Answers every query that the root has made, and those that follow from the answers.
  void answer_with(const CallSummary& calls) {
    for (; answered < broadcasts.size(); ++answered) {
      const Frame frame = broadcasts[answered];
      if (frame.type == StatusQuery::type) {
        for (const int node : {0, 1}) hear(StatusReply{decode<StatusQuery>(frame).id, node});
      } else if (frame.type == CallQuery::type) {
        hear(CallReply{decode<CallQuery>(frame).id, 0, calls});
        hear(CallReply{decode<CallQuery>(frame).id, 1});
      }
    }
  }

  void see(std::vector<CallSummary> ranks) {
    const CallSummary calls = job_of(std::move(ranks));
    hear(CallAlarm{});
    for (int step = 0; step < 30; ++step) {
      answer_with(calls);
      advance_to(now + 100ms);
      now += 100ms;
    }
  }

  void see_failure(int rank, std::vector<CallSummary> ranks) {
    see({});
    hear(RankEnded{rank, {.code = 1}});
    see(std::move(ranks));
  }

  bool has_stopped_ranks() const { return broadcasts.back().type == Stop::type; }

  size_t answered = 0;
};

}  // namespace

TEST_CASE_METHOD(WatchingRoot,
                 "a stall in a subgroup names the rank behind, and by default only warns") {
  const auto at = [](Duration age) -> std::vector<CallSummary> {
    return {Watched(0).sums(6).waits(age), Watched(1).sums(6).waits(age),
            Watched(2).sums(5).in_group(1, "a pair", 2).sums(5),
            Watched(3).sums(5).in_group(1, "a pair", 2).sums(6).waits(age)};
  };
  see(at(59s));
  CHECK(said.empty());
  see(at(1min));
  see(at(10h));
  CHECK(said == Words{"still waiting for rank 2 on b in call 6, allreduce(8 x f32, sum) on a pair "
                      "(ranks 2-3); it last called #5 allreduce(8 x f32, sum)"});
  CHECK_FALSE(state.ending());

  plan.launch.watched_stall_timeout = 1h;
  see(at(10h));
  CHECK((state.status() == 124 && state.culprit() == 2 && has_stopped_ranks()));
}

TEST_CASE_METHOD(WatchingRoot, "waiting for ranks that are at work is no stall") {
  SECTION("they make other calls") {
    see({Watched(0).sums(1).waits(1h), Watched(1).is_busy(), Watched(2).is_busy(),
         Watched(3).is_busy()});
  }
  SECTION("a master waits for whichever worker is first") {
    see({Watched(0).receives_from(watch_anybody, 9min), Watched(1), Watched(2), Watched(3)});
  }
  CHECK(said.empty());
}

TEST_CASE_METHOD(WatchingRoot,
                 "ranks that are late to join are named, and one that exits ends the job") {
  const auto joining = [](int rank) {
    return Watched(rank).waits_in({.operation = "init_process_group", .pattern = watch_join}, 10s);
  };
  see({joining(0), joining(1), joining(3)});
  CHECK(said == Words{"still waiting for rank 2 on b to call init_process_group after 10 s"});
  hear(RankEnded{2, {}});
  answer_with(job_of({joining(0), joining(1), joining(3)}));
  CHECK(state.reason() ==
        "rank 2 on b exited with status 0 while other ranks wait for it in init_process_group");
}

TEST_CASE_METHOD(WatchingRoot, "a rank that has left is at fault only if it is short of the call") {
  see({Watched(0).sums(6).waits(5s), Watched(1).sums(6), Watched(2).sums(6).leaves(),
       Watched(3).sums(6)});
  CHECK_FALSE(state.ending());
  SECTION("one has left") {
    see({Watched(0).sums(7).waits(1s), Watched(1).sums(6), Watched(2).sums(6).leaves(),
         Watched(3).sums(6)});
    CHECK_THAT(state.reason(), Mentions("rank 2 on b called MPI_Finalize while"));
  }
  SECTION("all have but one, which makes a call too many") {
    see({Watched(0).sums(7).waits(1s), Watched(1).sums(6).leaves(), Watched(2).sums(6).leaves(),
         Watched(3).sums(6).leaves()});
    CHECK(state.culprit() == 0);
  }
}

TEST_CASE_METHOD(WatchingRoot, "a message may still come from a rank that has left") {
  see({Watched(0).receives_from(2, 5s), Watched(2).has_sent_to(0).leaves()});
  CHECK_FALSE(state.ending());
  see({Watched(0).receives_from(2, 5s), Watched(2).has_sent_to(1).leaves()});
  CHECK(state.culprit() == 2);
}

TEST_CASE_METHOD(WatchingRoot, "a cycle ends the job only if nothing can resolve it") {
  const auto cycle = [](const Watched& second) -> std::vector<CallSummary> {
    return {Watched(0).sums(1).waits(5s), Watched(1).receives_from(2, 5s), second,
            Watched(3).sums(1).waits(5s)};
  };
  see(cycle(Watched(2).receives_from(1, 5s).has_sent_to(1)));
  see(cycle(Watched(2).receives_from(1, 5s, watch_unsure)));
  see(cycle(Watched(2).receives_from(1, 1s)));
  CHECK(said.empty());
  see(cycle(Watched(2).receives_from(1, 2min, watch_unsure)));
  CHECK_THAT(said.at(0), Mentions("still waiting") && Mentions("which waits for rank"));
  CHECK_FALSE(state.ending());
  see(cycle(Watched(2).receives_from(1, 5s)));
  CHECK(state.reason() ==
        "ranks wait for each other: rank 1 on a waits in recv(from rank 2) on the world for rank 2 "
        "on b, which waits in recv(from rank 1) on the world for rank 1 on a");
}

TEST_CASE_METHOD(WatchingRoot, "a receive and a collective can make a cycle") {
  see({Watched(0).sums(1).waits(5s), Watched(1).sums(1).waits(5s), Watched(2).receives_from(3, 5s),
       Watched(3).sums(1).waits(5s)});
  CHECK(state.culprit() == 2);
}

TEST_CASE_METHOD(WatchingRoot, "a mismatch ends the job only if ranks hang over it") {
  const std::string text =
      "ranks disagree on call 2 on the world: rank 2 on b calls allreduce(4 x f32, sum) but ranks "
      "0-1,3 on a, b call allreduce(8 x f32, sum)";
  SECTION("they hang") {
    see({Watched(0).sums(2).waits(2s),
         Watched(1).sums(2).in_group(1, "a pair", 2).sums(1).waits(1s),
         Watched(2).sums(1).sums(1, 4).leaves(), Watched(3).sums(2).waits(3s)});
    see({Watched(0).sums(2).waits(2s), Watched(1).sums(3).waits(2s),
         Watched(2).sums(1).sums(1, 4).leaves(), Watched(3).sums(2).waits(3s)});
    CHECK((state.status() == 1 && state.culprit() == 2));
  }
  SECTION("they get over it, and later wait for other reasons") {
    see({Watched(0).sums(3).waits(5s), Watched(1).sums(2), Watched(2).sums(1).sums(1, 4),
         Watched(3).sums(2)});
    CHECK_FALSE(state.ending());
  }
  CHECK(said == Words{text});
}

TEST_CASE_METHOD(WatchingRoot, "what may differ is no mismatch") {
  const auto with = [](int rank, uint64_t count) {
    return Watched(rank)
        .calls({.operation = "alltoallv",
                .count = count,
                .type = "derived",
                .operation_must_agree = true})
        .waits(5s);
  };
  see({with(0, 1), with(1, 2), with(2, 3), Watched(3).calls({}).waits(5s)});
  CHECK(said.empty());
}

TEST_CASE_METHOD(WatchingRoot, "a crash over a mismatch is not blamed on the rank that crashed") {
  see_failure(0, {Watched(0).sums(1).leaves(), Watched(1).sums(1), Watched(2).sums(1, 4),
                  Watched(3).sums(1)});
  CHECK((state.culprit() == 2 && has_stopped_ranks()));
  CHECK(said.at(1) == "  then rank 0 on a exited with status 1");
}

TEST_CASE_METHOD(WatchingRoot, "the rank that raised is blamed, through any victims") {
  const std::vector<CallSummary> ranks = {
      Watched(0).sums(6).is_cut_off(), Watched(1).sums(6),
      Watched(2).sums(5).in_group(1, "a pair", 2).sums(5).raises("ValueError: no labels"),
      Watched(3).sums(5).in_group(1, "a pair", 2).sums(6).is_cut_off()};
  SECTION("it ends a moment later") {
    see({});
    hear(RankEnded{0, {.code = 1}});
    answer_with(job_of(ranks));
    CHECK((state.ending() && said.empty() && !has_stopped_ranks()));
    hear(RankEnded{2, {.code = 7}});
    CHECK(said == Words{"rank 2 on b exited with status 7 after raising ValueError: no labels"});
    CHECK(state.status() == 7);
  }
  SECTION("it is stuck on its way out") {
    see_failure(0, ranks);
    CHECK(said == Words{"rank 2 on b raised ValueError: no labels"});
  }
  CHECK((state.culprit() == 2 && has_stopped_ranks()));
}

TEST_CASE_METHOD(WatchingRoot, "a failure ends the job even if no agent answers") {
  see({});
  hear(RankEnded{1, {.signal = SIGSEGV}});
  advance_to(now + 3s);
  CHECK((state.culprit() == 1 && has_stopped_ranks()));
}

TEST_CASE_METHOD(WatchingRoot, "a straggler is one that the others wait for often") {
  const auto paced = [](int rank, int64_t percent, int64_t waits) {
    const int64_t waited = Pace::whole * percent / 100;
    const auto spread = static_cast<int64_t>(static_cast<double>(waited) / std::sqrt(waits));
    return CallSummary{.pace = {1, waited, spread, {{rank, "5", waited, waited, spread}}}};
  };
  see({paced(0, 90, 3), paced(1, 90, 3), paced(2, 0, 1), paced(3, 90, 3)});
  see({paced(0, 90, 99), paced(1, 5, 99), paced(2, 4, 99), paced(3, 6, 99)});
  CHECK_FALSE(state.straggler());
  see({paced(0, 1, 99), paced(1, 50, 999), paced(2, 50, 999), paced(3, 50, 999), Watched(0).sums(1),
       Watched(1).sums(1).in_group(1, "the workers", 3).sums(30)});
  CHECK_FALSE(state.straggler());
  see({paced(0, 40, 999), paced(1, 40, 999), paced(2, 20, 999), paced(3, 40, 999)});
  CHECK((state.straggler().value().slowest == 2 && said.empty()));
  for (int look = 0; look < 2; ++look)
    see({paced(0, 70, 999), paced(1, 70, 999), paced(2, 20, 999), paced(3, 70, 999)});
  CHECK(said == Words{"rank 2 on b (GPU 5) is slow, call after call: the other ranks lose 50% of "
                      "their time waiting for it"});
}

TEST_CASE_METHOD(WatchingRoot, "a master that has long heard from none of its workers is told of") {
  see({Watched(0).receives_from(watch_anybody, 10min), Watched(1), Watched(2), Watched(3)});
  CHECK_THAT(said.at(0), Mentions("rank 0 on a to get through recv(from any rank)"));
}

TEST_CASE_METHOD(WatchingRoot, "a rank that has only freed a communicator can still receive") {
  Watched freer = Watched(1).in_group(1, "a pair", 2);
  freer.cohort().has_left = true;
  const Call send{.operation = "send", .root = 1, .pattern = watch_send};
  see({Watched(0).in_group(1, "a pair", 2).waits_in(send, 5s), freer});
  CHECK_FALSE(state.ending());
  see({Watched(0).in_group(1, "a pair", 2).waits_in(send, 5s), freer.leaves()});
  CHECK(state.culprit() == 1);
}

TEST_CASE_METHOD(WatchingRoot, "a receive that stalls twice is told of twice") {
  for (const Duration age : {60s, 120s, 1s, 60s})
    see({Watched(0).receives_from(2, age), Watched(2)});
  CHECK(said.size() == 2);
}

TEST_CASE_METHOD(WatchingRoot, "of several sources, those that have sent are not awaited") {
  CallSummary waiter = Watched(0).receives_from(1, 1min);
  waiter.waits.front().sources = {1, 2, 3};
  see({waiter, Watched(1).has_sent_to(0).leaves(), Watched(2).has_sent_to(0).leaves(), Watched(3)});
  CHECK_THAT(said.at(0), Mentions("still waiting for rank 3 on b in"));
}

TEST_CASE_METHOD(WatchingRoot, "a difference of types that ranks got over ends nothing later") {
  Call other_type = Watched::allreduce(8);
  other_type.type = "i32";
  see({Watched(0).sums(2).waits(5s), Watched(1).calls(other_type).sums(1).waits(5s)});
  CHECK((said.size() == 1 && !state.ending()));
}

TEST_CASE_METHOD(WatchingRoot, "a rank that MPI aborts when a peer vanishes is not the culprit") {
  const bool is_in_a_call = GENERATE(true, false);
  see({});
  hear(Failure{14, "rank 0 on a aborted", true, 0});
  Watched aborter = Watched(0).sums(5);
  if (is_in_a_call) aborter.waits(0s);
  answer_with(job_of({aborter, Watched(3).sums(5)}));
  hear(Failure{14, "rank 1 on a aborted", true, 1});
  for (const int rank : {1, 3}) hear(Abort{Scope::of_mpi(0, 0), AbortCause::peer_left, rank});
  hear(RankEnded{3, {}});
  see({aborter, Watched(3).sums(5).leaves()});
  CHECK(state.culprit() == (is_in_a_call ? 3 : 0));
  CHECK(state.status() == (is_in_a_call ? 1 : 14));
}

TEST_CASE_METHOD(WatchingRoot, "after a SIGKILL the ranks are not asked to describe their calls") {
  const int signal = GENERATE(SIGKILL, SIGABRT);
  see({});
  hear(RankEnded{1, {.signal = signal}});
  CHECK(decode<CallQuery>(broadcasts.back()).wants_descriptions == (signal == SIGABRT));
  answer_with(job_of({Watched(0).sums(6), Watched(1).sums(6)}));
  CHECK((state.culprit() == 1 && has_stopped_ranks()));
}
