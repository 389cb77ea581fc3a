#pragma once

#include "worker_lib/core/call.hpp"
#include "worker_lib/transport/interface/point_to_point.hpp"

namespace xrun::worker {

// Reduces a message with the rank's own bytes as it arrives.
class PieceReducer final : public Consumer {
 public:
  PieceReducer(const Call& call, const char* own, char* out, bool own_goes_first,
               double divisor = 1)
      : call_(call), own_(own), out_(out), own_goes_first_(own_goes_first), divisor_(divisor) {}

  void consume(size_t offset, const char* piece, size_t bytes) override {
    const void* sources[] = {own_ + offset, piece};
    if (!own_goes_first_) std::swap(sources[0], sources[1]);
    call_.kernel(out_ + offset, sources, 2, call_.elements_in(bytes), divisor_);
  }

 private:
  const Call& call_;
  const char* own_;
  char* out_;
  bool own_goes_first_;
  double divisor_;
};

}  // namespace xrun::worker
