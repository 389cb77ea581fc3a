#include "worker_lib/collectives/half_average.hpp"

#include <algorithm>

namespace xrun::worker {

HalfAverage::HalfAverage(std::unique_ptr<Collectives> route, const Kernels& kernels, int ranks,
                         size_t segment_bytes)
    : route_(std::move(route)),
      kernels_(kernels),
      ranks_(ranks),
      floats_at_once_(segment_bytes) {}  // four segments' worth, which fills the pipeline

void HalfAverage::run(const Call& call) {
  const Signature& signature = call.signature;
  if (signature.dtype != XRUN_F16 || signature.op != XRUN_AVG || signature.count == 0) {
    return route_->run(call);
  }
  const size_t blocks = signature.kind == Kind::reduce_scatter ? ranks_ : 1;
  for (size_t done = 0, count = 0; done < signature.count; done += count) {
    count = std::min(floats_at_once_ / blocks, signature.count - done);
    floats_.resize(std::max(floats_.size(), count * blocks));
    const size_t offset = done * call.element_bytes;
    for (size_t block = 0; block < blocks; ++block) {
      kernels_.widen_halves(&floats_[block * count], call.in + block * call.bytes() + offset,
                            count);
    }
    Call wide = call;
    wide.signature.count = count;
    wide.in = wide.out = reinterpret_cast<char*>(floats_.data());
    if (call.out == nullptr) wide.out = nullptr;
    wide.element_bytes = sizeof(float);
    wide.kernel = kernels_.find(XRUN_F32, XRUN_AVG);
    route_->run(wide);
    if (call.out != nullptr) kernels_.narrow_to_halves(call.out + offset, floats_.data(), count);
  }
}

}  // namespace xrun::worker
