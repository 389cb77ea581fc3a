#include "launcher/report/holdups.hpp"

#include <algorithm>

namespace xrun {
namespace {

// Ranks are now ahead and now behind. One is held to be slow over a stretch of time in which the
// others lose this share, and on top of that so many times the error of a reading.
constexpr int least_percent_of_stretch = 10;
constexpr int least_errors = 12;
constexpr int least_percent_of_all = 5;
constexpr Duration least_lost = 1s;
constexpr int lumps_to_smooth_over = 8;

using Heat = std::vector<std::vector<int8_t>>;

int percent_waiting(const ActivityGrid::Cell& cell) {
  return cell.percent(Doing::waiting) + cell.percent(Doing::in_init);
}

// Of the sorted values, without one that equals `own`.
int median_of_others(const std::vector<int>& sorted, int own) {
  const auto other = [&](size_t place) { return sorted[sorted[place] < own ? place : place + 1]; };
  const size_t others = sorted.size() - 1;
  return (other((others - 1) / 2) + other(others / 2)) / 2;
}

std::vector<int8_t> heat_in(const ActivityGrid& grid, int column) {
  std::vector<int> present;
  std::vector<int> waits;
  std::vector<int> waits_in_init;
  for (int rank = 0; rank < grid.ranks(); ++rank) {
    const ActivityGrid::Cell& cell = grid.at(rank, column);
    // One that ended early in the column has had no chance to wait.
    if (2 * cell.total() < grid.column_width().count()) continue;
    present.push_back(rank);
    waits.push_back(percent_waiting(cell));
    waits_in_init.push_back(cell.percent(Doing::in_init));
  }
  std::vector<int8_t> heat(grid.ranks());
  if (present.size() < 2) return heat;
  std::ranges::sort(waits);
  std::ranges::sort(waits_in_init);
  for (const int rank : present) {
    const int own = percent_waiting(grid.at(rank, column));
    // A rank whose calls cannot be seen may well be waiting too, unless it has yet to join.
    const std::vector<int>& compared = grid.has_joined(rank) ? waits : waits_in_init;
    heat[rank] = static_cast<int8_t>(median_of_others(compared, own) - own);
  }
  return heat;
}

// A stretch runs from where the sum of the excess leaves 0 to where it peaks, as in a CUSUM chart.
Holdup holdup_by(int rank, const Heat& heat, Duration width, Duration least_excess) {
  Holdup holdup{.rank = rank};
  const int64_t least_peak = 100 * least_excess / width;
  int highest_peak = 0;
  for (int first = 0, end = 0; first < std::ssize(heat); first = std::max(end, first + 1)) {
    int sum = 0;
    int peak = 0;
    for (int column = first; column < std::ssize(heat); ++column) {
      sum += heat[column][rank] - least_percent_of_stretch;
      if (sum <= 0 || peak - sum > least_peak) break;
      if (sum <= peak) continue;
      peak = sum;
      end = column + 1;
    }
    if (peak <= least_peak) continue;
    holdup.lost += width * (peak + (end - first) * least_percent_of_stretch) / 100;
    if (peak <= highest_peak) continue;
    highest_peak = peak;
    holdup.from = first * width;
    holdup.to = end * width;
  }
  return holdup;
}

Heat smoothed(const Heat& heat, int radius) {
  Heat result = heat;
  for (int column = 0; radius > 0 && column < std::ssize(heat); ++column) {
    const int first = std::max(column - radius, 0);
    const int end = std::min<int>(column + radius + 1, std::ssize(heat));
    for (size_t rank = 0; rank < heat[column].size(); ++rank) {
      int sum = 0;
      for (int near = first; near < end; ++near) sum += heat[near][rank];
      result[column][rank] = static_cast<int8_t>(sum / (end - first));
    }
  }
  return result;
}

}  // namespace

Holdups find_holdups(const ActivityGrid& grid) {
  Heat heat;
  for (int column = 0; column < grid.columns(); ++column) heat.push_back(heat_in(grid, column));
  const Duration width = grid.column_width();
  const Duration error = std::max(grid.interval() / 2, grid.lump());
  const Duration least = std::max(least_lost, grid.columns() * width * least_percent_of_all / 100);
  Holdups holdups{smoothed(heat, lumps_to_smooth_over / 2 * grid.lump() / width)};
  for (int rank = 0; rank < grid.ranks(); ++rank) {
    const Holdup holdup = holdup_by(rank, heat, width, least_errors * error);
    if (holdup.lost > least) holdups.ranks.push_back(holdup);
  }
  std::ranges::stable_sort(holdups.ranks, std::greater(), &Holdup::lost);
  return holdups;
}

}  // namespace xrun
