#pragma once

#include <deque>
#include <functional>
#include <string>
#include <utility>

namespace xrun {

// Hands out stdin piece by piece, and can begin again for another attempt. It does no I/O.
class InputReplay {
 public:
  using OnBytes = std::function<void(std::string)>;

  static constexpr size_t most_kept = size_t{64} << 20;

  // Unless it `keeps` the pieces, another attempt reads on from where the last stopped.
  InputReplay(bool keeps, std::function<void(OnBytes)> read, OnBytes deliver)
      : keeps_(keeps), read_(std::move(read)), deliver_(std::move(deliver)) {}

  void want() {
    wanted_ = next_ == pieces_.size();
    if (!wanted_) return deliver_next();
    if (!std::exchange(reading_, true)) read_(std::bind_front(&InputReplay::take, this));
  }

  bool has_overflowed() const { return keeps_ && size_ > most_kept; }

  void rewind() {
    next_ = 0;
    wanted_ = false;
  }

 private:
  void take(std::string bytes) {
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

  void deliver_next() {
    if (keeps_ && !has_overflowed()) return deliver_(pieces_[next_++]);
    std::string bytes = std::move(pieces_[next_]);
    pieces_.erase(pieces_.begin(), pieces_.begin() + static_cast<ptrdiff_t>(next_) + 1);
    next_ = 0;
    deliver_(std::move(bytes));
  }

  bool keeps_;
  std::function<void(OnBytes)> read_;
  OnBytes deliver_;
  std::deque<std::string> pieces_;
  size_t next_ = 0;
  size_t size_ = 0;
  bool reading_ = false;
  bool wanted_ = false;
};

}  // namespace xrun
