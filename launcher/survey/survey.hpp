// A layout such as --map-by ppr:2:socket depends on what the hosts have, and agents start from a
// finished plan. So a short job asks them first.
#pragma once

#include "launcher/plan/layout.hpp"

namespace xrun {

// The survey forks, so it must be used before any thread starts. It keeps the two references.
UnitSurvey survey_by_job(const Options& options, const Environment& environment);

}  // namespace xrun
