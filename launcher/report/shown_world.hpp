#pragma once

#include "launcher/report/history.hpp"
#include "launcher/report/holdups.hpp"
#include "launcher/report/markup.hpp"
#include "launcher/status/timeline.hpp"

namespace xrun {

// All that the page has on one world.
struct ShownWorld {
  const AttemptRecord& attempt;
  int spawn = 0;
  const AttemptRecord& record;
  const WorldHistory& history;
  Duration ended{};
  Holdups holdups;

  // "3", or "2.3" for rank 3 of spawn 2.
  std::string tag(int rank) const;
  // "ranks 0-3,8 on node[1-2]", cut short if it is long. The ranks ascend.
  std::string name(const std::vector<int>& ranks) const;
  // The name, which shows the rank in the charts when it is clicked.
  Markup link(int rank) const;
  bool has_calls() const;
};

// In the order of their attempts, and within one of their spawns.
std::vector<ShownWorld> shown_worlds(const Timeline& timeline, const History& history);

// "0.40 s", "12.5 s", "3 min 20 s", "2 h 5 min" or "6 d 3 h".
std::string rough_time(Duration time);

}  // namespace xrun
