#pragma once

#include <array>

#include "rendezvous/status/activity.hpp"

namespace xrun {

// How one world's ranks spent their time, in a row of cells for each. Times count from its launch.
// When the columns run out, each two become one, so a week takes no more room than a minute.
class ActivityGrid {
 public:
  struct Cell {
    std::array<uint32_t, kinds_of_doing> milliseconds{};

    int64_t of(Doing doing) const { return milliseconds[static_cast<size_t>(doing)]; }
    int64_t total() const;
    // Of the time that is accounted for.
    int percent(Doing doing) const { return total() == 0 ? 0 : 100 * of(doing) / total(); }
  };

  explicit ActivityGrid(int ranks);

  // Throws ProtocolError for a rank or time that cannot be.
  void add(Duration from, const RankActivity& activity);
  // Adds columns up to that time.
  void reach(Duration time);
  void halve();

  int ranks() const { return static_cast<int>(has_joined_.size()); }
  int columns() const { return static_cast<int>(columns_.size()); }
  Duration column_width() const { return width_; }
  const Cell& at(int rank, int column) const { return columns_[column][rank]; }
  // It has begun to start a library whose calls xrun sees.
  bool has_joined(int rank) const { return has_joined_[rank]; }
  // The mean time between readings.
  Duration interval() const { return intervals_.mean(); }
  // The same for waits that came in lumps, as those of PyTorch's DDP do. 0 if all were timed.
  Duration lump() const { return lumps_.mean(); }

 private:
  struct Tally {
    Duration sum{};
    int64_t count = 0;

    void add(Duration time) { *this = {sum + time, count + 1}; }
    Duration mean() const { return count == 0 ? 0ms : sum / count; }
  };

  uint32_t& time_of(int rank, int64_t column, Doing doing) {
    return columns_[column][rank].milliseconds[static_cast<size_t>(doing)];
  }
  void add_earlier_wait(int rank, Duration until, Duration wait);

  std::vector<bool> has_joined_;
  int most_columns_;
  Duration width_ = Activity::shortest_interval;
  std::vector<std::vector<Cell>> columns_;
  Tally intervals_;
  Tally lumps_;
};

}  // namespace xrun
