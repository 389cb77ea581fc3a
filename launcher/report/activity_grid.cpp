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
  const auto& [rank, doing, lasted, waited, output] = activity;
  const auto is_time = [](Duration time) { return time >= 0s && time < longest_job; };
  if (rank < 0 || rank >= ranks() || static_cast<size_t>(doing) >= kinds_of_doing ||
      !is_time(from) || !is_time(lasted) || !is_time(waited)) {
    throw ProtocolError("a rank's activity makes no sense");
  }
  if (lasted == 0s) return;
  if (doing == Doing::in_init || doing == Doing::running || doing == Doing::waiting || waited > 0s)
    has_joined_[rank] = true;
  intervals_.add(lasted);
  reach(from + lasted);
  // The clock of a rank that was stopped in a call runs on, but the others wait for that rank.
  Duration wait_left = doing == Doing::stopped ? 0ms : std::min(waited, lasted);
  if (wait_left > 0s && waited > lasted) {
    if (waited > lasted + Activity::shortest_interval) lumps_.add(waited);
    add_earlier_wait(rank, from, waited - lasted);
  }
  for (Duration begin = from, end = from + lasted; begin < end;) {
    const int64_t column = begin / width_;
    const Duration part = std::min(end, (column + 1) * width_) - begin;
    const double share = std::chrono::duration<double>(part) / (end - begin);
    const Duration wait = std::chrono::duration_cast<Duration>(wait_left * share);
    time_of(rank, column, Doing::waiting) += wait.count();
    time_of(rank, column, doing) += (part - wait).count();
    wait_left -= wait;
    begin += part;
  }
}

void ActivityGrid::add_earlier_wait(int rank, Duration until, Duration wait) {
  const int64_t first = std::max(0ms, until - wait) / width_;
  for (int64_t column = until / width_; column >= first; --column) {
    const int64_t moved = std::min<int64_t>(wait.count(), time_of(rank, column, Doing::running));
    time_of(rank, column, Doing::running) -= moved;
    time_of(rank, column, Doing::waiting) += moved;
    wait -= Duration(moved);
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
