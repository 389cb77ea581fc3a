#pragma once

#include "launcher/status/snapshot.hpp"

namespace xrun {

// Tells, from status queries at even intervals, that all ranks are idle for no known reason.
class Idleness {
 public:
  static constexpr int intervals_needed = 2;

  void reset();

  bool has_lasted(const RankStatuses& statuses, Duration interval);

 private:
  struct Sample {
    int pid = 0;
    Duration cpu_time{};
  };

  std::map<int, Sample> before_;
  int idle_intervals_ = 0;
};

}  // namespace xrun
