#pragma once

#include <list>
#include <memory>

#include "rendezvous/net/tls.hpp"
#include "rendezvous/protocol/frame.hpp"

namespace xrun {

// A frame's bytes, for any number of queues to hold.
using SharedFrame = std::shared_ptr<const std::string>;
SharedFrame share_frame(const Frame& frame);

// What one link has yet to send. A fence's release grows with the job and goes to every child, so
// it is held once, and each link encrypts it piece by piece as its peer takes it. It owns no
// socket.
class SendQueue {
 public:
  // `tls` may be null, and must otherwise outlive it.
  explicit SendQueue(TlsSession* tls) : tls_(tls) {}

  void push(Frame frame);
  void push(SharedFrame frame) { waiting_.push_back(std::move(frame)); }

  // The bytes for the wire that come next. Empty if there are none.
  std::string_view next_bytes();
  void mark_sent(size_t count);
  bool empty() const { return sent_ == ready_.size() && waiting_.empty(); }

 private:
  std::string_view first_waiting() const;
  void mark_taken(size_t count);

  TlsSession* tls_;
  std::string ready_;
  size_t sent_ = 0;  // of ready_
  std::list<SharedFrame> waiting_;
  size_t taken_ = 0;  // of the first that waits
};

}  // namespace xrun
