#pragma once

#include "launcher/report/shown_world.hpp"

namespace xrun {

// JSON that is safe inside a script element. charts.js draws it, and describes the format.
Markup chart_data(const std::vector<ShownWorld>& worlds, Duration job_time);

}  // namespace xrun
