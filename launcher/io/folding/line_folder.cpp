#include "launcher/io/folding/line_folder.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text/text.hpp"

namespace xrun {
namespace {

// About what the containers take.
constexpr size_t bytes_for_a_passage = 160;
constexpr size_t bytes_for_a_copy = 96;
// Ranks that wait for each other's earlier lines in a longer chain are not folded with each other.
constexpr int deepest_release = 32;

}  // namespace

void LineFolder::feed(int rank, std::string_view bytes, Clock::time_point now) {
  now_ = now;
  Writer& writer = writers_.try_emplace(rank, rank).first->second;
  if (bytes.empty()) return pass_raw(writer, bytes);
  while (!bytes.empty()) {
    const std::string_view line = bytes.substr(0, bytes.find('\n') + 1);
    // The lines after a movement of the cursor belong to a picture.
    if (!PassageCutter::is_plain_line(line)) return pass_raw(writer, bytes);
    writer.is_in_raw_line ? pass_raw(writer, line) : add_line(writer, line);
    bytes.remove_prefix(line.size());
  }
}

void LineFolder::add_line(Writer& writer, std::string_view line) {
  writer.last_arrival = now_;
  const Arrival arrival{now_, &writer};
  if (arrivals_.empty() || arrivals_.back() != arrival) {
    arrivals_.push_back(arrival);
    bytes_held_ += sizeof arrival;
  }
  bytes_held_ -= writer.cutter.unfinished_bytes();
  if (std::optional<Passage> passage = writer.cutter.add(line)) accept(writer, std::move(*passage));
  bytes_held_ += writer.cutter.unfinished_bytes();
  while (bytes_held_ > most_bytes_held) release_oldest();
}

void LineFolder::pass_raw(Writer& writer, std::string_view bytes) {
  std::string text = bytes.empty() ? "" : take_back_blank_lines(writer);
  release_until(writer, now_);
  ready_.push_back({Piece::Kind::raw, {writer.rank}, std::move(text += bytes), now_});
  if (!bytes.empty()) writer.is_in_raw_line = !bytes.ends_with('\n');
  writer.next_line = printed_.end();
  writer.is_in_late_message = false;
}

// tqdm goes down to its bar's row with them.
std::string LineFolder::take_back_blank_lines(Writer& writer) {
  std::string lines;
  while (writer.cutter.unfinished_bytes() == 0 && !writer.queue.empty() &&
         writer.queue.back().held->first.is_blank()) {
    auto& [passage, holders] = *writer.queue.back().held;
    writer.queue.pop_back();
    bytes_held_ -= bytes_for_a_copy;
    if (--holders.copies[writer.rank] == 0) holders.copies.erase(writer.rank);
    if (holders.copies.empty()) take_out(passage);
    lines += '\n';
  }
  return lines;
}

Passage LineFolder::take_out(const Passage& held) {
  bytes_held_ -= bytes_for_a_passage + held.size();
  return std::move(held_.extract(held).key());
}

void LineFolder::accept(Writer& writer, Passage passage) {
  if (!held_.contains(passage) && count_as_late(writer, passage)) return;
  writer.is_in_late_message = false;
  const auto [held, is_new] = held_.try_emplace(std::move(passage));
  ++held->second.copies[writer.rank];
  writer.queue.push_back({&*held, writer.last_arrival});
  bytes_held_ += bytes_for_a_copy + (is_new ? bytes_for_a_passage + held->first.size() : 0);
}

// The printed copy must stand where this one would among the rank's lines. A warning is exempt,
// since ranks that start seconds apart mostly write lines of their own just before and after it.
bool LineFolder::count_as_late(Writer& writer, const Passage& passage) {
  if (!printed_.may_have(passage)) return false;
  const bool is_first = !printed_.has_late_copies();
  std::optional<int64_t> end;
  if (writer.queue.empty())
    end = printed_.join_first_from(writer.next_line, passage, writer.rank, now_);
  if (!passage.is_continuation()) writer.is_in_late_message = passage.stands_alone();
  if (!end && writer.is_in_late_message) end = printed_.join_latest(passage, writer.rank, now_);
  if (!end) return false;
  writer.next_line = std::max(writer.next_line, *end);
  if (is_first) first_late_copy_ = now_;
  last_late_copy_ = now_;
  while (!printed_.forget_oldest()) add_notes();
  return true;
}

std::optional<Clock::time_point> LineFolder::due() const {
  Clock::time_point first = Clock::time_point::max();
  if (printed_.has_late_copies()) first = time_of_note();
  if (!arrivals_.empty()) first = std::min(first, arrivals_.front().first + time_to_hold);
  return first == Clock::time_point::max() ? std::nullopt : std::optional(first);
}

Clock::time_point LineFolder::time_of_note() const {
  return std::min(last_late_copy_ + quiet_before_note, first_late_copy_ + longest_wait_for_note);
}

void LineFolder::advance(Clock::time_point now) {
  now_ = now;
  while (!arrivals_.empty() && arrivals_.front().first + time_to_hold <= now) release_oldest();
  if (time_of_note() <= now) add_notes();
}

void LineFolder::flush(Clock::time_point now) {
  now_ = now;
  while (!arrivals_.empty()) release_oldest();
  add_notes();
}

void LineFolder::release_oldest() {
  const auto [time, writer] = arrivals_.front();
  arrivals_.pop_front();
  bytes_held_ -= sizeof(Arrival);
  release_until(*writer, time);
}

void LineFolder::release_until(Writer& writer, Clock::time_point time) {
  // A traceback that is still growing waits for its end.
  if (writer.cutter.unfinished_bytes() > 0 && writer.last_arrival <= time) {
    bytes_held_ -= writer.cutter.unfinished_bytes();
    accept(writer, writer.cutter.take_unfinished());
  }
  while (!writer.queue.empty() && writer.queue.front().arrived <= time) {
    for (const int rank : release_first(writer, 0).list()) {
      Writer& other = writers_.at(rank);
      while (!other.queue.empty() && other.queue.front().held->first.is_continuation())
        release_first(other, 0);
    }
  }
}

// Returns the ranks for which it was printed.
RankSet LineFolder::release_first(Writer& writer, int depth) {
  HeldPassages::value_type* const held = writer.queue.front().held;
  auto& [passage, holders] = *held;
  // Ranks that wrote two lines in opposite orders stop at a passage that is already leaving.
  holders.is_leaving = true;
  for (const auto& [rank, count] : holders.copies) {
    Writer& other = writers_.at(rank);
    while (depth < deepest_release && !other.queue.front().held->second.is_leaving)
      release_first(other, depth + 1);
  }
  holders.is_leaving = false;

  RankSet ranks;
  Clock::time_point arrived = now_;
  const int64_t end = printed_.end() + passage.lines();
  for (auto copy = holders.copies.begin(); copy != holders.copies.end();) {
    Writer& other = writers_.at(copy->first);
    if (other.queue.front().held == held) {
      ranks.add(other.rank);
      arrived = std::min(arrived, other.queue.front().arrived);
      other.queue.pop_front();
      other.next_line = end;
      --copy->second;
      bytes_held_ -= bytes_for_a_copy;
    }
    copy = copy->second == 0 ? holders.copies.erase(copy) : std::next(copy);
  }
  print(passage, ranks, arrived);
  printed_.add(holders.copies.empty() ? take_out(passage) : Passage(passage), ranks, now_);
  while (!printed_.forget_oldest()) add_notes();
  return ranks;
}

void LineFolder::print(const Passage& passage, const RankSet& ranks, Clock::time_point arrived) {
  const bool extends_last = !ready_.empty() && ready_.back().kind == Piece::Kind::lines &&
                            ready_.back().arrived == arrived && ready_.back().ranks == ranks;
  if (!extends_last) ready_.push_back({Piece::Kind::lines, ranks, "", arrived});
  ready_.back().bytes += passage.text_of(ranks);
}

void LineFolder::add_notes() {
  for (PrintedPassages::LateCopies& late : printed_.take_late_copies()) {
    std::string text = "also wrote: " + (late.excerpt.empty() ? "a blank line" : late.excerpt);
    if (late.lines > 1) text += fmt::format(" (and {})", count_of(late.lines - 1, "more line"));
    ready_.push_back(
        {Piece::Kind::note, std::move(late.ranks), text + "\n", now_, late.first_line, late.lines});
  }
}

}  // namespace xrun
