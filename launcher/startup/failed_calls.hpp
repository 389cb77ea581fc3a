#pragma once

#include <functional>
#include <map>
#include <optional>

#include "common/error.hpp"

namespace xrun {

// The calls between nodes that have failed during start-up, and whose fault they are.
class FailedCalls {
 public:
  struct Blame {
    int node = 0;
    Diagnostic fault;  // one of the calls that it had a part in
  };

  void add(int caller, int callee, Diagnostic fault);
  // It is left out, so its calls are explained.
  void forget(int node);

  // The node that has a part in the most. Of two alike, it is one that nobody has reached, then one
  // that is not `trusted`, and then the one that was called.
  std::optional<Blame> likeliest_culprit(const std::function<bool(int node)>& was_reached,
                                         std::optional<int> trusted) const;

 private:
  std::map<std::pair<int, int>, Diagnostic> faults_;  // by caller and callee
};

}  // namespace xrun
