// A call of any library, as the diagnosis sees it.
#pragma once

#include <compare>
#include <optional>
#include <string>

#include "rendezvous/protocol/call_log.hpp"
#include "rendezvous/protocol/watch_log.h"

namespace xrun {

// The fields are those of WatchCall, and a few that only libxrun has.
struct Call {
  uint64_t sequence = 0;
  std::string operation;
  uint64_t count = WATCH_UNKNOWN;
  uint64_t bytes = WATCH_UNKNOWN;
  std::string type;
  std::string reduction;
  int root = watch_nobody;
  bool on_gpu = false;
  uint8_t pattern = watch_some;
  bool type_must_agree = false;
  bool operation_must_agree = false;
  std::optional<uint64_t> tag;
  int calls_in_group = 0;  // of calls that are made as one
  int32_t digest = 0;      // of what else must be equal: a group's calls, or uneven counts

  bool is_collective() const { return pattern == watch_all || pattern == watch_some; }
  auto operator<=>(const Call&) const = default;
  static auto fields(auto& m) {
    return std::tie(m.sequence, m.operation, m.count, m.bytes, m.type, m.reduction, m.root,
                    m.on_gpu, m.pattern, m.type_must_agree, m.operation_must_agree, m.tag,
                    m.calls_in_group, m.digest);
  }
};

Call call_of(const Signature& signature);

// Whether two members of a group differ in what their library requires to be equal.
bool disagree(const Call& one, const Call& other);
// The same, in what decides who sends to whom. No library gets over that.
bool disagree_on_route(const Call& one, const Call& other);

// "allreduce(1024 x f32, sum)"
std::string describe(const Call& call);
// The same, with a hint at the difference if `other` reads alike.
std::string describe_beside(const Call& call, const Call& other);
// "call 7, barrier", or for a call without a number "recv(1 x f32)"
std::string activity_of(const Call& call);

}  // namespace xrun
