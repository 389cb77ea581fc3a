#pragma once

#include <functional>
#include <map>
#include <optional>

#include "launcher/plan/plan.hpp"

namespace xrun {

// One of an attempt's worlds, as it stands.
struct WorldView {
  const Plan& plan;
  const std::map<int, ProcessEnd>& ended;
};

// Gives nothing for one that has gone, or never was.
using FindWorld = std::function<std::optional<WorldView>(int spawn)>;

}  // namespace xrun
