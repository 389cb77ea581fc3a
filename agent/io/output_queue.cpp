#include "agent/io/output_queue.hpp"

namespace xrun {

void OutputQueue::push(int source, Frame frame) {
  waiting_.emplace_back(source, std::move(frame));
  drain();
}

void OutputQueue::add_credit(int64_t amount) {
  credit_ += amount;
  drain();
}

void OutputQueue::discard_from_now_on() {
  discarding_ = true;
  drain();
}

void OutputQueue::drain() {
  while (!waiting_.empty() && (credit_ > 0 || discarding_)) {
    auto [source, frame] = std::move(waiting_.front());
    waiting_.pop_front();
    const int64_t cost = output_cost(frame);
    if (!discarding_) {
      credit_ -= cost;
      send_(std::move(frame));
    }
    on_sent_(source, cost);
  }
}

}  // namespace xrun
