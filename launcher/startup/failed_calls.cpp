#include "launcher/startup/failed_calls.hpp"

#include <algorithm>
#include <tuple>

namespace xrun {

void FailedCalls::add(int caller, int callee, Diagnostic fault) {
  faults_[{caller, callee}] = std::move(fault);
}

void FailedCalls::forget(int node) {
  std::erase_if(faults_, [node](const auto& each) {
    return each.first.first == node || each.first.second == node;
  });
}

std::optional<FailedCalls::Blame> FailedCalls::likeliest_culprit(
    const std::function<bool(int node)>& was_reached, std::optional<int> trusted) const {
  struct Part {
    int calls = 0;
    int as_callee = 0;
    const Diagnostic* fault = nullptr;
  };
  std::map<int, Part> parts;
  for (const auto& [call, fault] : faults_) {
    for (const int node : {call.first, call.second}) {
      Part& part = parts[node];
      ++part.calls;
      if (node == call.second) ++part.as_callee;
      if (part.fault == nullptr) part.fault = &fault;
    }
  }
  if (parts.empty()) return std::nullopt;
  const auto worst = std::ranges::max_element(parts, {}, [&](const auto& each) {
    const auto& [node, part] = each;
    return std::tuple(part.calls, part.as_callee > 0 && !was_reached(node), node != trusted,
                      part.as_callee, node);
  });
  return Blame{worst->first, *worst->second.fault};
}

}  // namespace xrun
