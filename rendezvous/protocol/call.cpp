#include "rendezvous/protocol/call.hpp"

#include <fmt/core.h>

#include <span>
#include <utility>
#include <vector>

#include "common/text/text.hpp"

namespace xrun {
namespace {

// The value may have come from a peer.
const char* name_among(std::span<const char* const> names, size_t value) {
  return value < names.size() ? names[value] : "?";
}

template <typename T>
bool differ(const T& one, const T& other, const T& unknown) {
  return one != unknown && other != unknown && one != other;
}

static_assert(Signature::any_rank == watch_anybody);

}  // namespace

Call call_of(const Signature& signature) {
  if (is_message(signature.kind) && signature.sequence >= Signature::go_ahead) {
    Signature answered = signature;
    answered.sequence %= Signature::go_ahead;
    answered.kind = signature.kind == Kind::send ? Kind::receive : Kind::send;
    return call_of(answered);
  }
  constexpr const char* kinds[] = {
      "barrier",        "allreduce", "broadcast",  "allgather", "reduce_scatter",
      "xrun_gpu_start", "reduce",    "allgatherv", "alltoall",  "alltoallv",
      "xrun_split",     "group",     "send",       "recv"};
  constexpr const char* dtypes[] = {"f16", "bf16", "f32", "f64", "i32", "i64", "u8", "i8"};
  constexpr const char* ops[] = {"sum", "avg", "prod", "min", "max"};
  const Kind kind = signature.kind;
  Call call{.sequence = signature.sequence,
            .operation = name_among(kinds, static_cast<size_t>(kind)),
            .operation_must_agree = true};
  if (kind == Kind::barrier || kind == Kind::gpu_start || kind == Kind::split) return call;
  call.on_gpu = signature.on_gpu != 0;
  call.type_must_agree = true;
  if (kind == Kind::group || kind == Kind::allgatherv) call.digest = signature.root;
  if (kind == Kind::group) {
    call.calls_in_group = signature.calls_in_group();
    call.bytes = signature.count;
    return call;
  }
  // As good as the bytes, where types must agree.
  if (kind != Kind::alltoallv) call.count = call.bytes = signature.count;
  call.type = name_among(dtypes, signature.dtype);
  if (names_a_rank(kind)) call.root = signature.root;
  if (reduces(kind)) call.reduction = name_among(ops, signature.op);
  if (is_message(kind)) {
    call.pattern = kind == Kind::send ? watch_send : watch_receive;
    call.tag = std::exchange(call.sequence, 0);
  }
  return call;
}

bool disagree_on_route(const Call& one, const Call& other) {
  if (one.operation == other.operation) return differ<int>(one.root, other.root, watch_nobody);
  return one.operation_must_agree && other.operation_must_agree;
}

bool disagree(const Call& one, const Call& other) {
  if (disagree_on_route(one, other)) return true;
  if (one.operation != other.operation) return false;
  return differ<uint64_t>(one.bytes, other.bytes, WATCH_UNKNOWN) ||
         differ<std::string>(one.reduction, other.reduction, "") || one.on_gpu != other.on_gpu ||
         one.calls_in_group != other.calls_in_group || one.digest != other.digest ||
         (one.type_must_agree && other.type_must_agree && one.type != other.type);
}

std::string describe(const Call& call) {
  if (call.operation.empty()) return "a collective";
  std::vector<std::string> details;
  if (call.calls_in_group > 0) {
    details = {count_of(call.calls_in_group, "call"), fmt::format("{} bytes", call.bytes)};
  } else if (call.count != WATCH_UNKNOWN) {
    details.push_back(std::to_string(call.count) + (call.type.empty() ? "" : " x " + call.type));
  } else if (!call.type.empty()) {
    details.push_back(call.type);
  }
  if (!call.reduction.empty()) details.push_back(call.reduction);
  if (call.tag) details.push_back(fmt::format("tag {}", *call.tag));
  if (call.root == watch_anybody) {
    details.emplace_back("from any rank");
  } else if (call.root != watch_nobody) {
    const char* const role = call.pattern == watch_send      ? "to rank"
                             : call.pattern == watch_receive ? "from rank"
                                                             : "root";
    details.push_back(fmt::format("{} {}", role, call.root));
  }
  if (call.on_gpu) details.emplace_back("GPU memory");
  if (details.empty()) return call.operation;
  return fmt::format("{}({})", call.operation, join(details, ", "));
}

std::string describe_beside(const Call& call, const Call& other) {
  std::string text = describe(call);
  if (call.digest == other.digest || text != describe(other)) return text;
  return text + (call.calls_in_group > 0 ? " with other calls in it" : " with other counts");
}

std::string activity_of(const Call& call) {
  if (call.sequence == 0) return describe(call);
  return fmt::format("call {}, {}", call.sequence, describe(call));
}

std::string describe(const Signature& signature) { return describe(call_of(signature)); }

std::string activity_of(const Signature& call) {
  return call.is_init() ? "xrun_init" : activity_of(call_of(call));
}

}  // namespace xrun
