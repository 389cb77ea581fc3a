// Who made the others wait: the rank that did not wait while they did.
#pragma once

#include "launcher/report/activity_grid.hpp"

namespace xrun {

struct Holdup {
  int rank = 0;
  Duration lost{};  // by the typical other rank
  // The worst stretch, since the launch.
  Duration from{};
  Duration to{};
};

struct Holdups {
  // By column and rank: the percent of the time by which the median of the other ranks waited
  // longer than this one. Waiting in init counts. Where waits came in lumps, it is smoothed.
  std::vector<std::vector<int8_t>> heat;
  // Ranks that did so for long enough that it is no chance. The worst comes first.
  std::vector<Holdup> ranks;
};

Holdups find_holdups(const ActivityGrid& grid);

}  // namespace xrun
