#include "rendezvous/protocol/frame.hpp"

#include <algorithm>
#include <utility>

#include "common/error.hpp"
#include "rendezvous/protocol/wire.hpp"

namespace xrun {

void reject_unexpected(const Frame& frame) {
  throw ProtocolError(fmt::format("unexpected message of type {}", static_cast<int>(frame.type)));
}

std::string frame_header(MessageType type, uint32_t request, size_t body_bytes) {
  if (body_bytes > max_frame_body_bytes) {
    fail("a message of {} bytes is over the limit of {}", body_bytes, max_frame_body_bytes);
  }
  std::string bytes;
  WireWriter header(bytes);
  header.write(static_cast<uint32_t>(body_bytes));
  header.write(request);
  header.write(type);
  return bytes;
}

void append_frame(const Frame& frame, std::string& bytes) {
  bytes += frame_header(frame.type, frame.request, frame.body.size());
  bytes += frame.body;
}

// Bytes go straight into the body that is handed out, so they are copied once.
void FrameDecoder::feed(std::string_view bytes) {
  const auto fill = [&](std::string& target, size_t size) {
    const std::string_view piece = bytes.substr(0, size - target.size());
    target += piece;
    bytes.remove_prefix(piece.size());
    return target.size() == size;
  };
  while (!bytes.empty()) {
    if (header_.size() < frame_header_bytes) {
      if (!fill(header_, frame_header_bytes)) return;
      read_header();
    }
    if (length_ > max_frame_body_bytes || !fill(partial_.body, length_)) return;
    whole_.push_back(std::exchange(partial_, {}));
    header_.clear();
  }
}

void FrameDecoder::read_header() {
  constexpr uint32_t most_taken_on_trust = 512 << 10;
  WireReader header(header_);
  header.read(length_);
  header.read(partial_.request);
  header.read(partial_.type);
  partial_.body.reserve(std::min(length_, most_taken_on_trust));
}

std::optional<Frame> FrameDecoder::next() {
  if (whole_.empty() && length_ > max_frame_body_bytes) {
    throw ProtocolError(fmt::format("a frame of {} bytes is over the limit", length_));
  }
  if (whole_.empty()) return std::nullopt;
  Frame frame = std::move(whole_.front());
  whole_.pop_front();
  return frame;
}

}  // namespace xrun
