#pragma once

#include "launcher/diagnosis/status_collector.hpp"
#include "launcher/status/rank_figures.hpp"

namespace xrun {

// Turns the totals in successive statuses of one attempt into rates.
class Rates {
 public:
  // Rates cover about this long, or else the time since the last reading.
  static constexpr Duration window = 5s;

  // By rank. `statuses` has every rank, and `now` rises from call to call.
  std::vector<Figures> update(const RankStatuses& statuses, Duration now);

 private:
  // A total that may fall back, as when a worker exits. Only its rises count.
  class Total {
   public:
    // For each millisecond. An unknown value begins it anew.
    std::optional<double> rate(std::optional<int64_t> value, Duration now);

   private:
    int64_t last_ = 0;
    std::vector<std::pair<Duration, int64_t>> risen_;  // the oldest first
  };
  struct Totals {
    Total cpu, calls, waited;
  };

  std::vector<Totals> ranks_;
};

}  // namespace xrun
