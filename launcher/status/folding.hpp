// Making text fit for a table on a terminal.
#pragma once

#include <algorithm>

#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/folded_hosts.hpp"

namespace xrun {

// Cuts a long list at a comma.
inline std::string shortened(const std::string& list) {
  constexpr size_t widest = 20;
  const size_t comma = std::min(list.rfind(',', widest), list.find(',', widest));
  if (list.size() <= widest + 4 || comma == std::string::npos) return list;
  const std::string kept = list.substr(0, comma);
  const bool in_brackets = std::ranges::count(kept, '[') > std::ranges::count(kept, ']');
  return kept + (in_brackets ? ",...]" : ",...");
}

}  // namespace xrun
