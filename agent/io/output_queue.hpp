#pragma once

#include <deque>
#include <functional>

#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// Output on its way up, waiting for the parent's credit. Each source gets its own credit back only
// when its frame has left, so the queue holds about one window for each.
class OutputQueue {
 public:
  using Send = std::function<void(Frame)>;
  using OnSent = std::function<void(int source, int64_t cost)>;

  OutputQueue(Send send, OnSent on_sent) : send_(std::move(send)), on_sent_(std::move(on_sent)) {}

  void push(int source, Frame frame);
  void add_credit(int64_t amount);
  // For a link that is lost, whose credit goes with it, and for the one that replaces it.
  void set_credit(int64_t amount) { add_credit(amount - credit_); }
  // With the parent gone, ranks must still not block on a full pipe.
  void discard_from_now_on();
  bool empty() const { return waiting_.empty(); }
  // For a receiver that returns all credit.
  bool is_delivered() const { return empty() && credit_ == output_window; }

 private:
  void drain();

  Send send_;
  OnSent on_sent_;
  std::deque<std::pair<int, Frame>> waiting_;
  int64_t credit_ = output_window;
  bool discarding_ = false;
};

}  // namespace xrun
