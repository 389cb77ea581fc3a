#include "launcher/io/folding/folded_output.hpp"

#include "rendezvous/protocol/wait_report.hpp"

namespace xrun {

void FoldedOutput::feed(const Output& output, Callback on_taken) {
  Lane& lane = lane_of(output.stream);
  lane.folder.feed(output.rank, output.bytes, Clock::now());
  print_what_is_ready();
  lane.writes.empty() ? on_taken() : lane.writes.back().push_back(std::move(on_taken));
}

void FoldedOutput::flush() {
  for (Lane& lane : lanes_) lane.folder.flush(Clock::now());
  print_what_is_ready();
}

void FoldedOutput::start_afresh() {
  flush();
  for (Lane& lane : lanes_) lane.folder = {};
}

void FoldedOutput::print_what_is_ready() {
  const Clock::time_point now = Clock::now();
  for (const Stream stream : {Stream::out, Stream::err}) {
    LineFolder& folder = lane_of(stream).folder;
    folder.advance(now);
    for (LineFolder::Piece& piece : folder.take()) print(stream, std::move(piece), now);
    const std::optional<Clock::time_point> due = folder.due();
    if (!due || (timer_.pending() && timer_due_ <= *due)) continue;
    timer_due_ = *due;
    timer_.start(time_until(*due), [this] { print_what_is_ready(); });
  }
}

void FoldedOutput::print(Stream stream, LineFolder::Piece piece, Clock::time_point now) {
  const bool has_tag = piece.ranks.size() > 1 || piece.kind == LineFolder::Piece::Kind::note;
  Lane& lane = lane_of(stream);
  lane.writes.emplace_back();
  print_({piece.ranks.front(), stream, std::move(piece.bytes)},
         has_tag ? "[" + list_ranks(piece.ranks.list(), longest_rank_list) + "] " : "",
         std::chrono::duration_cast<Duration>(now - piece.arrived), [&lane] {
           const std::vector<Callback> waiting = std::move(lane.writes.front());
           lane.writes.pop_front();
           for (const Callback& on_taken : waiting) on_taken();
         });
}

}  // namespace xrun
