#include "rendezvous/tree/ending_batcher.hpp"

#include <utility>

#include "rendezvous/status/status_messages.hpp"

namespace xrun {
namespace {

constexpr Duration time_between_batches = 20ms;

}  // namespace

void EndingBatcher::send(Frame frame) {
  if (frame.type == Output::type) return to_parent_(std::move(frame));  // it has its own order
  const bool is_end = frame.type == RankEnded::type;
  if (!is_end && frame.type != ExitDetails::type) {
    flush();
    return to_parent_(std::move(frame));
  }
  if (!is_end && stop_ && stop_->culprit != decode<ExitDetails>(frame).rank) return;
  const bool is_first_failure =
      is_end && !has_sent_failure_ && !stop_ && decode<RankEnded>(frame).end.shell_status() != 0;
  has_sent_failure_ = has_sent_failure_ || is_first_failure;
  append_frame(frame, held_);
  // Details come just before their rank's end.
  if (!is_end || (is_holding_ && !is_first_failure)) return;
  flush();
  if (!is_holding_) hold_for_a_while();
}

void EndingBatcher::hold_for_a_while() {
  is_holding_ = true;
  start_timer_(time_between_batches, [this] {
    is_holding_ = false;
    if (held_.empty()) return;
    flush();
    hold_for_a_while();
  });
}

void EndingBatcher::flush() {
  if (!held_.empty()) to_parent_({MessageType::batch, 0, std::exchange(held_, {})});
}

void EndingBatcher::begin_attempt() {
  has_sent_failure_ = false;
  stop_.reset();
}

void EndingBatcher::note_stop(const Stop& stop) {
  if (!stop_ || stop.culprit) stop_ = stop;
}

void unpack(Frame frame, const std::function<void(Frame)>& on_frame) {
  if (frame.type != MessageType::batch) return on_frame(std::move(frame));
  FrameDecoder decoder;
  decoder.feed(frame.body);
  while (std::optional<Frame> each = decoder.next()) on_frame(std::move(*each));
}

}  // namespace xrun
