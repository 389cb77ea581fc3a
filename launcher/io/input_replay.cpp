#include "launcher/io/input_replay.hpp"

#include <cstddef>

namespace xrun {

void InputReplay::want() {
  wanted_ = next_ == pieces_.size();
  if (!wanted_) return deliver_next();
  if (!std::exchange(reading_, true)) read_(std::bind_front(&InputReplay::take, this));
}

void InputReplay::rewind() {
  next_ = 0;
  wanted_ = false;
}

void InputReplay::take(std::string bytes) {
  reading_ = false;
  size_ += bytes.size();
  // A read may bring a single byte, and a piece costs more than that.
  constexpr size_t small = 4096;
  const bool joins = keeps_ && wanted_ && !pieces_.empty() && pieces_.back().size() < small;
  if (joins && !bytes.empty()) {
    wanted_ = false;
    pieces_.back() += bytes;
    return deliver_(std::move(bytes));
  }
  pieces_.push_back(std::move(bytes));
  if (wanted_) want();
}

void InputReplay::deliver_next() {
  if (keeps_ && !has_overflowed()) return deliver_(pieces_[next_++]);
  std::string bytes = std::move(pieces_[next_]);
  pieces_.erase(pieces_.begin(), pieces_.begin() + static_cast<ptrdiff_t>(next_) + 1);
  next_ = 0;
  deliver_(std::move(bytes));
}

}  // namespace xrun
