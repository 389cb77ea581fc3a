// For --report-html, agents tell the root how their ranks spend their time. See docs/protocol.md.
#pragma once

#include "rendezvous/protocol/wire.hpp"

namespace xrun {

// `before_init` is all that a rank ever shows if xrun cannot see its calls.
enum class Doing : uint8_t { unstarted, before_init, in_init, running, waiting, stopped };
inline constexpr size_t kinds_of_doing = 6;

struct RankActivity {
  static constexpr size_t most_output = 4096;
  static constexpr Duration most_wait_in_arrears = 1200ms;

  int rank = 0;
  Doing doing{};      // at the end of the interval
  Duration lasted{};  // less than the whole interval if the rank has ended
  // In calls. It exceeds `lasted` where a library's waits are found by looking now and then.
  Duration waited{};
  std::string output;  // the end of what it wrote meanwhile, on either stream

  static auto fields(auto& m) { return std::tie(m.rank, m.doing, m.lasted, m.waited, m.output); }
};

// One node's ranks in one interval.
struct Activity {
  static constexpr MessageType type = MessageType::activity;
  // Intervals are this, doubled some times, and begin at multiples of their length. So those of all
  // nodes line up.
  static constexpr Duration shortest_interval = 50ms;

  Duration from{};  // since the launch reached the agent, as hosts' clocks differ
  std::vector<RankActivity> ranks;

  static auto fields(auto& m) { return std::tie(m.from, m.ranks); }
};

// Appends, and keeps the last RankActivity::most_output bytes.
inline void add_to_tail(std::string& tail, std::string_view bytes) {
  constexpr size_t most = RankActivity::most_output;
  bytes.remove_prefix(bytes.size() - std::min(bytes.size(), most));
  tail.erase(0, tail.size() - std::min(tail.size(), most - bytes.size()));
  tail += bytes;
}

}  // namespace xrun
