#pragma once

#include <cstddef>

namespace xrun::worker {

inline constexpr int nobody = -1;

// Takes a message's bytes as they arrive, while they are still in the cache.
class Consumer {
 public:
  static constexpr size_t piece_bytes = 256 << 10;

  // Pieces come in order, and all but the last have `piece_bytes`. The last comes only when the
  // send is over, so for a message of one piece the consumer may overwrite what was sent.
  virtual void consume(size_t offset, const char* piece, size_t bytes) = 0;

 protected:
  ~Consumer() = default;
};

// The messages of collectives, between ranks on different nodes. Those from one rank to another
// arrive in order. Each opens with the signature of the sender's call, and a receive throws if
// that differs from its own.
class PointToPoint {
 public:
  struct Send {
    int to = nobody;
    const char* data = nullptr;
    size_t bytes = 0;
  };

  struct Receive {
    int from = nobody;
    char* data = nullptr;
    size_t bytes = 0;
    Consumer* consumer = nullptr;  // if given, it gets the bytes and `data` is not used
    size_t first_offset = 0;       // that the consumer is told
  };

  // Does both at once, so that ranks that send to each other cannot deadlock.
  virtual void send_receive(const Send& send, const Receive& receive) = 0;
  // The same in several messages, for which the peers must call this too. A sender that runs far
  // ahead pushes its bytes out of the cache.
  void send_receive_in_slices(const Send& send, const Receive& receive);

 protected:
  ~PointToPoint() = default;
};

}  // namespace xrun::worker
