#include "rendezvous/net/send_queue.hpp"

#include <utility>

namespace xrun {
namespace {

// A link keeps a buffer of about this size for good. With TLS's own bytes it is under the 64 KiB
// that the kernel takes as one packet.
constexpr size_t piece_bytes = 62 << 10;

}  // namespace

SharedFrame share_frame(const Frame& frame) {
  auto bytes = std::make_shared<std::string>();
  append_frame(frame, *bytes);
  return bytes;
}

void SendQueue::push(Frame frame) {
  if (frame.body.size() > piece_bytes) {
    push(std::make_shared<const std::string>(
        frame_header(frame.type, frame.request, frame.body.size())));
    return push(std::make_shared<const std::string>(std::move(frame.body)));
  }
  if (!waiting_.empty()) return push(share_frame(frame));
  if (tls_ == nullptr) return append_frame(frame, ready_);
  std::string plain;
  append_frame(frame, plain);
  tls_->send(plain);
}

std::string_view SendQueue::next_bytes() {
  if (sent_ > ready_.size() / 2) ready_.erase(0, std::exchange(sent_, 0));
  if (tls_ == nullptr && ready_.empty() && !waiting_.empty()) return first_waiting();
  if (tls_ != nullptr) {
    tls_->take_wire_bytes(ready_);
    while (ready_.size() < piece_bytes / 2 && !waiting_.empty()) {
      const std::string_view piece = first_waiting().substr(0, piece_bytes);
      tls_->send(piece);
      mark_taken(piece.size());
      tls_->take_wire_bytes(ready_);
    }
  }
  return std::string_view(ready_).substr(sent_);
}

void SendQueue::mark_sent(size_t count) {
  if (ready_.empty()) return mark_taken(count);
  sent_ += count;
}

std::string_view SendQueue::first_waiting() const {
  return std::string_view(*waiting_.front()).substr(taken_);
}

void SendQueue::mark_taken(size_t count) {
  taken_ += count;
  if (taken_ < waiting_.front()->size()) return;
  waiting_.pop_front();
  taken_ = 0;
}

}  // namespace xrun
