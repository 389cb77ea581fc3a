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

  void want();
  bool has_overflowed() const { return keeps_ && size_ > most_kept; }
  void rewind();

 private:
  void take(std::string bytes);
  void deliver_next();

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
