#pragma once

#include <list>
#include <map>
#include <unordered_map>
#include <utility>

#include "launcher/io/folding/printed_passages.hpp"

namespace xrun {

// Merges the equal lines that ranks write to one stream. It owns no descriptor or clock.
//
// Each rank's passages wait in a queue for a moment. When one is due, it is printed for all the
// ranks that have it in theirs, after what they wrote before it. A copy that comes later is left
// out, and a note tells of such copies when they have stopped coming.
class LineFolder {
 public:
  static constexpr Duration time_to_hold = 200ms;
  static constexpr Duration quiet_before_note = 5s;
  static constexpr Duration longest_wait_for_note = 30s;
  static constexpr size_t most_bytes_held = 16 << 20;

  struct Piece {
    enum class Kind {
      lines,
      raw,   // what cannot be folded, such as a prompt or a progress bar
      note,  // these ranks too have written lines that were printed before
    };
    Kind kind{};
    RankSet ranks;
    std::string bytes;
    Clock::time_point arrived;
    // What a note is about. Only the pieces of the first kind count.
    int64_t first_line = 0;
    int lines = 0;
  };

  // Empty bytes are passed on too, after all else from that rank.
  void feed(int rank, std::string_view bytes, Clock::time_point now);
  // When to call advance, if anything waits.
  std::optional<Clock::time_point> due() const;
  void advance(Clock::time_point now);
  void flush(Clock::time_point now);
  // What is ready to be printed, in order.
  std::vector<Piece> take() { return std::exchange(ready_, {}); }

 private:
  struct Holders {
    std::map<int, int> copies;  // by rank
    bool is_leaving = false;
  };
  using HeldPassages = std::unordered_map<Passage, Holders, Passage::Hash>;
  struct Copy {
    HeldPassages::value_type* held;
    Clock::time_point arrived;
  };
  struct Writer {
    explicit Writer(int number) : rank(number), cutter(number) {}
    int rank;
    PassageCutter cutter;
    Clock::time_point last_arrival;
    std::list<Copy> queue;
    int64_t next_line = 0;            // all that is printed of it lies before this line
    bool is_in_late_message = false;  // one that stands alone
    bool is_in_raw_line = false;
  };
  using Arrival = std::pair<Clock::time_point, Writer*>;

  void add_line(Writer& writer, std::string_view line);
  void pass_raw(Writer& writer, std::string_view bytes);
  std::string take_back_blank_lines(Writer& writer);
  Passage take_out(const Passage& held);
  void accept(Writer& writer, Passage passage);
  bool count_as_late(Writer& writer, const Passage& passage);
  void release_oldest();
  void release_until(Writer& writer, Clock::time_point time);
  RankSet release_first(Writer& writer, int depth);
  void print(const Passage& passage, const RankSet& ranks, Clock::time_point arrived);
  Clock::time_point time_of_note() const;
  void add_notes();

  Clock::time_point now_;
  std::map<int, Writer> writers_;
  HeldPassages held_;
  std::deque<Arrival> arrivals_;
  size_t bytes_held_ = 0;
  PrintedPassages printed_;
  Clock::time_point first_late_copy_;
  Clock::time_point last_late_copy_;
  std::vector<Piece> ready_;
};

}  // namespace xrun
