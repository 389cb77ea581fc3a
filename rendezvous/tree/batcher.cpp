#include "rendezvous/tree/batcher.hpp"

#include <utility>

#include "common/error.hpp"
#include "rendezvous/status/status_messages.hpp"

namespace xrun {
namespace {

constexpr Duration time_between_batches = 20ms;
constexpr size_t largest_batch = max_frame_body_bytes / 16;

bool comes_from_every_node(MessageType type) {
  switch (type) {
    case MessageType::check_in:
    case MessageType::probe_report:
    case MessageType::start_fault:
    case MessageType::health_report:
    case MessageType::milestones:
    case MessageType::activity:
    case MessageType::absent:
    case MessageType::status_reply:
    case MessageType::failure:
    case MessageType::agent_signalled:
    case MessageType::killed: return true;
    default: return false;
  }
}

bool tells_of_failure(const Frame& frame) {
  if (frame.type == RankEnded::type) return decode<RankEnded>(frame).end.shell_status() != 0;
  return frame.type == Failure::type || frame.type == AgentSignalled::type;
}

}  // namespace

void Batcher::pass_on(Frame frame, bool is_childs) {
  if (frame.type == Output::type) return to_parent_(std::move(frame));  // it has its own order
  // While ranks are still starting, these come before every end.
  if (frame.type == Milestones::type && is_holding_ && !is_childs)
    return append_frame(frame, held_);
  if (frame.type == ExitDetails::type) return hold(decode<ExitDetails>(frame));
  if (frame.type != RankEnded::type && !(is_childs && comes_from_every_node(frame.type))) {
    flush();
    return to_parent_(std::move(frame));
  }
  const bool is_first_failure = !has_sent_failure_ && !stop_ && tells_of_failure(frame);
  has_sent_failure_ = has_sent_failure_ || is_first_failure;
  append_frame(frame, held_);
  if (is_holding_ && !is_first_failure && held_.size() < largest_batch) return;
  flush();
  if (!is_holding_) hold_for_a_while();
}

// They come just before their rank's end, and leave with it.
void Batcher::hold(ExitDetails details) {
  const bool is_culprit = stop_ && stop_->culprit == details.rank;
  const bool was_merely_stopped =
      stop_ && !details.has_traceback && details.status == exit_status::signal_base + stop_->signal;
  if (is_culprit || (!was_merely_stopped && last_words_.thin_out(details)))
    append_frame(encode(details), held_);
}

void Batcher::hold_for_a_while() {
  is_holding_ = true;
  start_timer_(time_between_batches, [this] {
    is_holding_ = false;
    if (held_.empty()) return;
    flush();
    hold_for_a_while();
  });
}

void Batcher::flush() {
  if (!held_.empty()) to_parent_({MessageType::batch, 0, std::exchange(held_, {})});
}

void Batcher::begin_attempt() {
  has_sent_failure_ = false;
  stop_.reset();
  last_words_ = {};
}

void Batcher::note_stop(const Stop& stop) {
  if (!stop_ || stop.culprit) stop_ = stop;
}

void unpack(Frame frame, const std::function<void(Frame)>& on_frame) {
  if (frame.type != MessageType::batch) return on_frame(std::move(frame));
  FrameDecoder decoder;
  decoder.feed(frame.body);
  while (std::optional<Frame> each = decoder.next()) on_frame(std::move(*each));
}

}  // namespace xrun
