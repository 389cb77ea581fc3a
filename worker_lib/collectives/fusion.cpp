#include "worker_lib/collectives/fusion.hpp"

#include <map>

namespace xrun::worker {
namespace {

// Above this, two more copies cost more than a wait.
constexpr size_t largest_packed_call = 32 << 10;
// It should stay in the cache.
constexpr size_t largest_bucket = 512 << 10;

// Where nothing is reduced, all types are bytes.
auto kind_of_bucket(const Signature& call) {
  return std::tuple(call.kind, call.root, call.op,
                    reduces(call.kind) ? call.dtype : uint8_t{XRUN_U8});
}

}  // namespace

void Fusion::run(std::span<const Call> calls, const std::function<void(const Call&)>& run_one) {
  std::map<decltype(kind_of_bucket({})), Bucket> buckets;
  for (const Call& call : calls) {
    const size_t blocks = has_blocks(call.signature.kind) ? ranks_ : 1;
    if (call.uneven || call.is_empty() || call.bytes() * blocks > largest_packed_call) {
      run_one(call);
      continue;
    }
    Bucket& bucket = buckets[kind_of_bucket(call.signature)];
    if ((bucket.bytes + call.bytes()) * blocks > largest_bucket) empty(bucket, run_one);
    bucket.calls.push_back(&call);
    bucket.bytes += call.bytes();
  }
  for (auto& [kind, bucket] : buckets) empty(bucket, run_one);
}

void Fusion::empty(Bucket& bucket, const std::function<void(const Call&)>& run_one) {
  const Bucket full = std::exchange(bucket, {});
  Call whole = *full.calls.front();
  if (full.calls.size() == 1) return run_one(whole);
  const Kind kind = whole.signature.kind;
  const size_t in_blocks = whole.in == nullptr ? 0 : reads_blocks(kind) ? ranks_ : 1;
  const size_t out_blocks = whole.out == nullptr ? 0 : writes_blocks(kind) ? ranks_ : 1;
  buffer_.resize(std::max(buffer_.size(), (in_blocks + out_blocks) * full.bytes));

  char* next = buffer_.data();
  if (in_blocks > 0) whole.in = next;
  for (size_t block = 0; block < in_blocks; ++block) {
    for (const Call* call : full.calls)
      next = std::copy_n(call->in + block * call->bytes(), call->bytes(), next);
  }
  if (out_blocks > 0) whole.out = next;
  if (!reduces(kind)) whole.element_bytes = 1;
  whole.signature.count = whole.elements_in(full.bytes);
  run_one(whole);
  for (size_t block = 0; block < out_blocks; ++block) {
    for (const Call* call : full.calls) {
      copy_bytes(call->out + block * call->bytes(), next, call->bytes());
      next += call->bytes();
    }
  }
}

}  // namespace xrun::worker
