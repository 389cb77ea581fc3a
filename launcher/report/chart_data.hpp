#pragma once

#include "launcher/report/shown_world.hpp"

namespace xrun {

// What page.js draws, as JSON that is safe inside a script element. page.js describes the format.
Markup chart_data(const std::vector<ShownWorld>& worlds, Duration job_time);

}  // namespace xrun
