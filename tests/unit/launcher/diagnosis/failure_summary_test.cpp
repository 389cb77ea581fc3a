#include "launcher/diagnosis/failure_summary.hpp"

#include <csignal>

#include "unit/catch.hpp"
#include "unit/launcher/root.hpp"

using namespace xrun;

namespace {

struct FailedJob {
  Plan plan = plan_from("-H a:4,b:20 program");
  std::map<int, ProcessEnd> ended;
  FailureSummary summary{plan, ended};
  FailureSummary::Blame blame{1, SIGTERM};

  // Words that begin with a capital stand for a traceback, and their first letter for its kind.
  void end(int rank, ProcessEnd how, const std::string& words) {
    ended[rank] = how;
    summary.add({rank,
                 "",
                 {{words}, {}, words},
                 how.shell_status(),
                 words.front() < 'a',
                 static_cast<uint64_t>(words.front())},
                std::nullopt);
  }
  Words closing() const { return summary.closing_lines(blame, "why", false); }
};

constexpr ProcessEnd by_error{.code = 1};
constexpr ProcessEnd by_stop{.signal = SIGTERM};

}  // namespace

TEST_CASE_METHOD(FailedJob, "the summary has one traceback, and tells other ends apart") {
  for (const int rank : {1, 0, 4, 5, 6, 7}) end(rank, by_error, rank == 4 ? "E 4" : "E 1");
  end(2, by_stop, "E 1");
  end(3, by_stop, "working");
  for (const int rank : {8, 9}) end(rank, {.signal = SIGSEGV}, "crash");
  end(10, by_stop, "Other");
  end(11, {}, "done");
  CHECK(closing() ==
        Words{"summary: why", "  the last lines of ranks 0-2,4-7 on stderr, as rank 1 wrote them:",
              "  | E 1", "  rank 4 has other numbers: E 4",
              "  also, ranks 8-9 on b were killed by SIGSEGV: 'crash'",
              "  also, rank 10 on b had printed a traceback when xrun ended the ranks: 'Other'",
              "  xrun ended rank 3 on a"});
  CHECK((summary.hidden_others(blame).empty() && summary.hidden_culprit(blame).empty()));
}

TEST_CASE_METHOD(FailedJob, "hidden ranks' failures are told, unless a shown rank failed alike") {
  plan.launch.streams.shown_ranks = RankSet{0};
  end(1, {}, "leaving");
  for (const int rank : {0, 2}) end(rank, by_error, "Peer");
  for (const int rank : {3, 4}) end(rank, {.signal = SIGKILL}, "memory");
  summary.note_killed({4});
  CHECK(summary.hidden_others(blame) == Words{"hidden rank 3 on a was killed by SIGKILL",
                                              "  rank 3's last lines on stderr:", "  | memory"});
  CHECK(summary.hidden_culprit(blame).back() == "  | leaving");
}

TEST_CASE_METHOD(FailedJob, "tracebacks that Ctrl-C causes are no failures") {
  plan.launch.streams.shown_ranks = RankSet{0};
  blame = {std::nullopt, SIGINT};
  end(1, {.signal = SIGINT}, "KeyboardInterrupt");
  end(2, by_error, "Cannot save");
  CHECK(summary.hidden_others(blame).front() == "hidden rank 2 on a exited with status 1");
  CHECK((summary.hidden_others(blame).size() == 3 && closing().empty()));
}

TEST_CASE_METHOD(FailedJob, "a hidden rank's traceback is told though nobody is blamed") {
  plan.launch.streams.shown_ranks = RankSet{0};
  blame = {std::nullopt, SIGTERM};
  end(1, by_stop, "Error in a thread");
  end(2, by_stop, "working");
  CHECK(summary.hidden_others(blame) ==
        Words{"hidden rank 1 on a had printed a traceback when xrun ended the ranks",
              "  rank 1's last lines on stderr:", "  | Error in a thread"});
}

TEST_CASE_METHOD(FailedJob, "many kinds of failure still give a short account that names all") {
  plan.launch.streams.shown_ranks = RankSet();
  for (int rank = 1; rank < 24; ++rank) end(rank, by_error, {static_cast<char>('A' + rank)});
  CHECK(summary.hidden_others(blame).back() == "hidden ranks 10-23 on b failed too");
  CHECK(closing().back() == "  also, ranks 6-23 on b failed");
}

TEST_CASE("ranks that end well leave room for the last words of one that fails") {
  LastWordsFilter filter;
  ExitDetails well{.words = {{std::string(LastWordsFilter::most_bytes, 'x')}}};
  CHECK(filter.thin_out(well));
  CHECK_FALSE(filter.thin_out(well));
  ExitDetails failure{.words = {{"why"}}, .status = 1};
  CHECK((filter.thin_out(failure) && !failure.words.empty()));
}
