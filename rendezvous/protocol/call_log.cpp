#include "rendezvous/protocol/call_log.hpp"

#include <fmt/core.h>

#include <span>

namespace xrun {
namespace {

// The value may have come from a peer.
const char* name_among(std::span<const char* const> names, size_t value) {
  return value < names.size() ? names[value] : "?";
}

}  // namespace

std::string describe(const Signature& signature) {
  constexpr const char* kinds[] = {"barrier", "allreduce", "broadcast", "allgather",
                                   "reduce_scatter"};
  constexpr const char* dtypes[] = {"f16", "bf16", "f32", "f64", "i32", "i64", "u8"};
  constexpr const char* ops[] = {"sum", "avg", "prod", "min", "max"};
  if (signature.kind == Kind::barrier) return "barrier";
  if (signature.kind == Kind::gpu_start) return "xrun_gpu_start";
  std::string detail;
  if (signature.kind == Kind::broadcast) {
    detail = fmt::format(", root {}", signature.root);
  } else if (signature.kind != Kind::allgather) {
    detail = fmt::format(", {}", name_among(ops, signature.op));
  }
  if (signature.on_gpu != 0) detail += ", GPU memory";
  return fmt::format("{}({} x {}{})", name_among(kinds, static_cast<size_t>(signature.kind)),
                     signature.count, name_among(dtypes, signature.dtype), detail);
}

std::string activity_of(const Signature& call) {
  if (call.sequence == 0) return "xrun_init";
  return fmt::format("call {}, {}", call.sequence, describe(call));
}

}  // namespace xrun
