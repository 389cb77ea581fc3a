#include "launcher/status/idleness.hpp"
#include "launcher/status/stack_comparison.hpp"
#include "scheduler_adapters/hosts/folded_hosts.hpp"
#include "unit/catch.hpp"
#include "unit/launcher/calls.hpp"
#include "unit/launcher/plan_from.hpp"

using namespace xrun;

namespace {

using Lines = std::vector<std::string>;

// Each node's ranks wait for its first, and that for the next node's.
RankStatuses all_waiting(const Plan& plan, int laggard = -1) {
  RankStatuses statuses;
  std::vector<CallSummary> parts;
  for (int rank = 0; rank < plan.ranks.size(); ++rank) {
    const int awaited = rank % 8 != 0 ? rank - rank % 8 : (rank + 8) % plan.ranks.size();
    statuses.ranks[rank] = {.rank = rank,
                            .phase = RankPhase::joined,
                            .pid = 5000 + rank % 8,
                            .state = 'S',
                            .gpus = std::to_string(rank % 8),
                            .stack = {"wait", "main"}};
    RankStatus& status = statuses.ranks[rank];
    status.is_waiting = rank != laggard;
    if (status.is_waiting) status.awaited = awaited;
    parts.push_back(in_libxrun(rank, status.is_waiting ? 9 : 8, status.awaited));
    status.last_call = parts.back().cohorts.front().calls.back();
  }
  statuses.calls = job_of(parts, plan.ranks.nodes());
  return statuses;
}

Lines squeezed(Lines lines) {
  for (std::string& line : lines) {
    const auto words = split_words(line);
    line = join({words.begin(), words.end()}, " ");
  }
  return lines;
}

}  // namespace

TEST_CASE("a thousand ranks fit a screen, with the odd one first") {
  const Plan plan = plan_from("-H gpu[001-125]:8 train");
  RankStatuses statuses = all_waiting(plan, 613);
  statuses.ranks[613].stack = {"save\x1b[2J", "main"};
  CHECK(squeezed(rank_table(plan, statuses)) ==
        Lines{"RANK HOST PID GPU PHASE LAST CALL WAITS FOR",
              "613 gpu077 5005 5 joined #8 barrier -",
              "0-612,614-999 (999) gpu[001-125] - 0-7 waiting #9 barrier 0,8,16,24,32,40,48,...",
              "waiting for rank 613 on gpu077 in call 9, barrier; it last called #8 barrier",
              "rank 613 on gpu077: pid 5005, sleeping, no output"});
  CHECK(stack_groups(plan, statuses) ==
        Lines{"stack of rank 613 on gpu077:", "  save\\x1b[2J", "  main",
              "stack of ranks 0-612,614-999 on gpu[001-125]:", "  wait", "  main"});
}

TEST_CASE("a thousand ranks fit a screen even if no two neighbours are alike") {
  const Plan plan = plan_from("-H gpu[001-125]:8 train");
  RankStatuses statuses = all_waiting(plan);
  for (auto& [number, rank] : statuses.ranks) {
    rank.last_call->sequence = 100 + number % 77;
    rank.stack = {std::to_string(number % 77)};
    if (number % 3 == 0) rank.end = ProcessEnd{.code = number % 200};
  }
  const Lines lines = rank_table(plan, statuses);
  CHECK(lines.size() <= 24);
  for (const std::string& line : lines) CHECK(line.size() <= 132);
  CHECK_THAT(join(lines, "\n"), Mentions("#100 to #176") && Mentions("which --json lists"));
  CHECK(stack_groups(plan, statuses).size() == 2 * 77);
  CHECK(stack_groups(plan, statuses, 8).size() == 2 * 8 + 1);
}

TEST_CASE("a host that is done is not called silent") {
  AttemptRecord attempt(plan_from("-H a,b,c train"), 0s);
  attempt.ranks[1].end = ProcessEnd{};
  const RankStatuses statuses = completed({{{0, {}}}, {1, 2}}, attempt);
  CHECK(statuses.silent_nodes == std::vector{2});
  CHECK(phase_name(statuses.ranks.at(1)) == "exited 0");
  CHECK(phase_name(statuses.ranks.at(2)) == "no answer");
}

TEST_CASE("a rank starts no later than it joins, whichever is heard first") {
  AttemptRecord attempt(plan_from("-np 2 train"), 0s);
  attempt.note({.rank = 0, .pid = 100, .age = 5ms}, 20ms);
  attempt.note({.rank = 0, .age = 9ms}, 20ms);
  attempt.note({.rank = 1, .age = 9ms}, 20ms);
  attempt.note({.rank = 1, .pid = 101, .age = 5ms}, 20ms);
  CHECK(attempt.ranks[0].started == 15ms);
  CHECK(attempt.ranks[0].joined == 15ms);
  CHECK(attempt.ranks[1].started == 11ms);
  CHECK(attempt.ranks[1].joined == 11ms);
}

TEST_CASE("host names fold") {
  CHECK(fold_hosts({"n8", "n9", "n10", "n12", "head", "g1.x2.org", "g2.x2.org", "m5"}) ==
        "n[8-10,12],head,g[1-2].x2.org,m5");
  CHECK(fold_hosts({"n08", "n09", "n10", "n011", "n12"}) == "n[08-10,011,12]");
  CHECK(fold_hosts({"10.0.0.1", "10.0.0.2"}) == "10.0.0.1,10.0.0.2");
}

TEST_CASE("nothing that a terminal acts on gets through") {
  CHECK(harmless("größe 損失 🙂") == "größe 損失 🙂");
  CHECK(harmless("\x1b\r\x7f|\xc2\x9b|\x9b|\xc0\x9b|\xe2\x80") ==
        R"(\x1b\x0d\x7f|\xc2\x9b|\x9b|\xc0\x9b|\xe2\x80)");
}

TEST_CASE("idleness takes every rank, for two intervals, outside xrun's own waits") {
  RankStatuses statuses{{{0, {.phase = RankPhase::running}}, {1, {.phase = RankPhase::joined}}}};
  const auto idle_after_three = [&](Duration used_by_one) {
    Idleness idleness;
    std::vector<bool> answers;
    for (int look = 0; look < 3; ++look) {
      statuses.ranks[1].cpu_time += used_by_one;
      answers.push_back(idleness.has_lasted(statuses, 1min));
    }
    return answers == std::vector{false, false, true};
  };
  CHECK(idle_after_three(1s));
  CHECK_FALSE(idle_after_three(10s));
  CHECK_FALSE(idle_after_three(-10s));
  statuses.ranks[1].awaited = 0;
  CHECK_FALSE(idle_after_three(0s));
}

TEST_CASE("the odd rank is one that is never where the others always are") {
  // Each word is one rank's stack in one sample, and each letter a frame.
  const auto odd_in = [](const Lines& samples) {
    StackComparison comparison;
    for (const std::string& sample : samples) {
      RankStatuses statuses;
      for (const std::string_view word : split_words(sample)) {
        RankStatus& rank = statuses.ranks[static_cast<int>(statuses.ranks.size())];
        for (const char frame : word) rank.stack.emplace_back(1, frame);
      }
      comparison.add(statuses);
    }
    return comparison.odd_ranks();
  };
  CHECK(odd_in({"xam yam sm zam", "yam xam tm am"}) == std::vector{2});
  CHECK(odd_in({"am am bm am", "am am am am"}).empty());
  CHECK(odd_in({"am am bm am", "cm am bm cm"}).empty());
  CHECK(odd_in({"am am bm bm", "am am bm bm"}).empty());
  CHECK(odd_in({"am bm", "am bm"}) == std::vector{0, 1});
  CHECK(odd_in({"am bm", "bm am"}).empty());
}
