#include "launcher/report/activity_grid.hpp"

#include <algorithm>
#include <numeric>

namespace xrun {
namespace {

// Each takes two bytes of the page.
constexpr int most_cells = 1'000'000;
constexpr Duration longest_job = 10 * 365 * 24h;

}  // namespace

int64_t ActivityGrid::Cell::total() const {
  return std::accumulate(milliseconds.begin(), milliseconds.end(), int64_t{0});
}

ActivityGrid::ActivityGrid(int ranks)
    : has_joined_(ranks), most_columns_(std::clamp(most_cells / std::max(ranks, 1), 16, 512)) {}

void ActivityGrid::add(Duration from, const RankActivity& activity) {
  const auto is_time = [](Duration time) { return time >= 0s && time < longest_job; };
  if (activity.rank < 0 || activity.rank >= ranks() ||
      static_cast<size_t>(activity.doing) >= kinds_of_doing || !is_time(from) ||
      !is_time(activity.lasted) || activity.waited < 0s || activity.waited > activity.lasted) {
    throw ProtocolError("a rank's activity makes no sense");
  }
  const bool is_early = activity.doing == Doing::unstarted || activity.doing == Doing::before_init;
  if (activity.waited > 0s || (!is_early && activity.doing != Doing::stopped))
    has_joined_[activity.rank] = true;
  // The clock of a rank that was stopped in a call runs on, but the others wait for that rank.
  const Duration waited = activity.doing == Doing::stopped ? 0s : activity.waited;
  const Duration to = from + activity.lasted;
  reach(to);
  for (Duration begin = from, spent = 0s; begin < to;) {
    const int64_t column = begin / width_;
    const Duration end = std::min(to, (column + 1) * width_);
    const double done = std::chrono::duration<double>(end - from) / activity.lasted;
    const Duration wait =
        std::min(end - begin, std::chrono::duration_cast<Duration>(waited * done) - spent);
    auto& times = columns_[column][activity.rank].milliseconds;
    times[static_cast<size_t>(Doing::waiting)] += wait.count();
    times[static_cast<size_t>(activity.doing)] += (end - begin - wait).count();
    spent += wait;
    begin = end;
  }
}

void ActivityGrid::reach(Duration time) {
  while (time > most_columns_ * width_) halve();
  while (time > columns() * width_) columns_.emplace_back(ranks());
}

void ActivityGrid::halve() {
  for (size_t column = 1; column < columns_.size(); ++column) {
    std::vector<Cell>& merged = columns_[column / 2];
    if (column % 2 == 0) {
      merged = std::move(columns_[column]);
      continue;
    }
    for (size_t rank = 0; rank < merged.size(); ++rank) {
      for (size_t kind = 0; kind < kinds_of_doing; ++kind)
        merged[rank].milliseconds[kind] += columns_[column][rank].milliseconds[kind];
    }
  }
  columns_.resize((columns_.size() + 1) / 2);
  width_ *= 2;
}

}  // namespace xrun
