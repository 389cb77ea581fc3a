#include "worker_lib/transport/interface/point_to_point.hpp"

#include "worker_lib/core/span.hpp"

namespace xrun::worker {

void PointToPoint::send_receive_in_slices(const Send& send, const Receive& receive) {
  constexpr size_t slice = 512 << 10;
  for (size_t index = 0;; ++index) {
    const Span sent = nth_piece(send.bytes, slice, index);
    const Span received = nth_piece(receive.bytes, slice, index);
    // Even an empty message has a first slice, for its signature.
    const auto peer_for = [&](Span part, int peer) {
      return index == 0 || part.size() > 0 ? peer : nobody;
    };
    send_receive({peer_for(sent, send.to), send.data + sent.begin, sent.size()},
                 {peer_for(received, receive.from), receive.data + received.begin, received.size(),
                  receive.consumer, received.begin});
    if (sent.end == send.bytes && received.end == receive.bytes) return;
  }
}

}  // namespace xrun::worker
