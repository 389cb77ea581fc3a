// The live view of a job, and how it fits a window.
#pragma once

#include "launcher/status/live/odd_ranks.hpp"
#include "launcher/status/live/rates.hpp"
#include "launcher/status/snapshot.hpp"

namespace xrun {

// It refers to no plan, so it can be drawn again after its attempt has ended.
struct LiveView {
  struct Rank {
    int node = 0;
    std::string phase;
    std::string call;
  };

  std::vector<std::string> heading;
  std::vector<std::string> hosts;
  std::vector<Rank> ranks;
  std::vector<RankFigures> figures;  // by rank too
  std::vector<std::string> remarks;
};

// Remembers what the next view of an attempt needs of the last ones.
class ViewMaker {
 public:
  LiveView next(const Plan& plan, const Snapshot& snapshot, Duration now);

 private:
  Rates rates_;
  std::vector<OddRank> odd_;
};

// The odd ranks come first. Those that do not fit share rows, which hold their medians. With 0
// columns no line is wrapped; those of the table never are.
std::vector<ViewLine> draw_view(const LiveView& view, int rows, int columns);

}  // namespace xrun
