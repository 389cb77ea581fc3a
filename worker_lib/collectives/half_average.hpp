#pragma once

#include <memory>
#include <vector>

#include "worker_lib/core/call.hpp"

namespace xrun::worker {

// Runs an f16 average in f32. Partial sums passed between nodes as f16 would overflow, or lose
// small values if they were scaled down first. Other calls pass through.
class HalfAverage : public Collectives {
 public:
  HalfAverage(std::unique_ptr<Collectives> route, const Kernels& kernels, int ranks,
              size_t segment_bytes);

  void run(const Call& call) override;

 private:
  std::unique_ptr<Collectives> route_;
  Kernels kernels_;
  size_t ranks_;
  size_t floats_at_once_;
  std::vector<float> floats_;
};

}  // namespace xrun::worker
