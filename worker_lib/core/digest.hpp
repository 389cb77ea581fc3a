#pragma once

#include <cstdint>

namespace xrun::worker {

// Stands for a list of numbers where ranks compare it. std::hash may differ between their builds.
class Digest {
 public:
  Digest& add(uint64_t number) {
    value_ = (value_ ^ number) * 0x9e3779b97f4a7c15;
    value_ ^= value_ >> 29;
    return *this;
  }
  uint64_t value() const { return value_; }
  int32_t short_value() const { return static_cast<int32_t>(value_ >> 32); }

 private:
  uint64_t value_ = 1;
};

}  // namespace xrun::worker
