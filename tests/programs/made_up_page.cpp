// Writes the page of a job that no test could run: so many ranks, for a week, with two restarts.
// The activity is made up, and goes through the real History and page writer.
//
//   made_up_page RANKS SLOW CULPRIT HOST_PREFIX
#include <cstdio>
#include <random>

#include "launcher/report/page.hpp"

using namespace xrun;

namespace {

constexpr int ranks_per_node = 8;

struct Story {
  int size = 0;
  int slow = 0;     // in the middle third of the last attempt
  int culprit = 0;  // hangs at its end
  Plan plan;
  Timeline timeline;
  History history;
  std::minstd_rand random{1};

  void run_attempt(Duration from, Duration time, bool is_last) {
    constexpr int steps = 100;
    plan.launch.attempt = static_cast<int>(timeline.attempts.size());
    AttemptRecord& attempt = timeline.attempts.emplace_back(plan, from);
    attempt.ended = from + time;
    history.begin_world(0, size);
    for (int step = 0; step < steps; ++step) {
      const int awaited = !is_last ? -1 : step >= 96 ? culprit : step / 33 == 1 ? slow : -1;
      const int percent = awaited == culprit ? 97 : awaited == slow ? 55 : 15;
      Activity activity{time * step / steps};
      for (int rank = 0; rank < size; ++rank) {
        const int own = rank == awaited ? 0 : percent + static_cast<int>(random() % 4);
        activity.ranks.push_back(
            {rank, Doing::running, time / steps, time / steps * own / 100,
             step + 1 < steps ? "" : fmt::format("[{}] step 9, loss 0.{}\n", rank, random())});
      }
      history.add(0, activity);
    }
    for (RankRecord& rank : attempt.ranks)
      rank = {rank.node, 4000, from + 1s, from + 9s, attempt.ended, ProcessEnd{0, SIGTERM}};
    attempt.outcome = {exit_status::own_failure, "lost contact with an agent"};
  }

  void hang() {
    std::vector<RankStatus> ranks;
    ranks.reserve(size);
    for (int rank = 0; rank < size; ++rank) {
      const char* const place = rank == culprit ? "save (train.py:7)" : "step (train.py:31)";
      ranks.push_back({.rank = rank, .stack = {place, "<module> (train.py:50)"}});
    }
    history.add_stacks(0, ranks, timeline.now());
    history.world(0).culprit = culprit;
    history.make_room();
    timeline.outcome = {exit_status::deadline, "waited for " + plan.name_ranks({culprit}), culprit};
  }
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  Story story{std::stoi(argv[1]), std::stoi(argv[2]), std::stoi(argv[3])};
  const int nodes = story.size / ranks_per_node;
  story.plan.ranks = RankMap::from_blocks({{0, nodes, ranks_per_node, 1}});
  for (int node = 0; node < nodes; ++node)
    story.plan.nodes.push_back({.name = fmt::format("{}{}", argv[4], node)});
  story.timeline.origin -= 7 * 24h;
  story.run_attempt(1min, 20h, false);
  story.run_attempt(20h + 5min, 28h, false);
  story.run_attempt(48h + 10min, 120h - 10min, true);
  story.hang();
  Options options;
  options.programs = {{.argv = {"python", "train.py"}}};
  return std::fputs(report_as_html(story.timeline, story.history, options).c_str(), stdout) < 0;
}
