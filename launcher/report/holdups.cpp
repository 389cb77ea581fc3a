#include "launcher/report/holdups.hpp"

#include <algorithm>

namespace xrun {
namespace {

// Within a stretch, a rank that is now ahead and now behind is held to have cost nothing.
constexpr Duration shortest_stretch = 500ms;
constexpr int most_stretches = 16;
constexpr int least_percent_of_stretch = 15;
constexpr int least_percent_of_all = 5;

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

Holdup holdup_by(int rank, const Holdups& all, Duration width) {
  const int columns = static_cast<int>(all.heat.size());
  const int stretch = std::max<int>((shortest_stretch + width - 1ms) / width,
                                    (columns + most_stretches - 1) / most_stretches);
  Holdup holdup{.rank = rank};
  for (int first = 0; first < columns; first += stretch) {
    const int end = std::min(first + stretch, columns);
    int sum = 0;
    int first_hot = end;
    int last_hot = first;
    for (int column = first; column < end; ++column) {
      sum += all.heat[column][rank];
      if (all.heat[column][rank] < least_percent_of_stretch) continue;
      first_hot = std::min(first_hot, column);
      last_hot = column;
    }
    if (sum < least_percent_of_stretch * stretch) continue;
    if (holdup.lost == 0s) holdup.from = first_hot * width;
    holdup.to = (last_hot + 1) * width;
    holdup.lost += width * sum / 100;
  }
  return holdup;
}

}  // namespace

Holdups find_holdups(const ActivityGrid& grid) {
  Holdups holdups;
  for (int column = 0; column < grid.columns(); ++column)
    holdups.heat.push_back(heat_in(grid, column));
  const Duration width = grid.column_width();
  const Duration least =
      std::max(shortest_stretch / 2, grid.columns() * width * least_percent_of_all / 100);
  for (int rank = 0; rank < grid.ranks(); ++rank) {
    const Holdup holdup = holdup_by(rank, holdups, width);
    if (holdup.lost >= least) holdups.ranks.push_back(holdup);
  }
  std::ranges::stable_sort(holdups.ranks, std::greater(), &Holdup::lost);
  return holdups;
}

}  // namespace xrun
