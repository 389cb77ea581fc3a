#pragma once

#include "common/text/duration.hpp"

namespace xrun {

// How long before the limit each thing is done to the ranks.
struct Countdown {
  Duration warn;  // with the checkpoint signal, if there is one
  Duration stop;  // with SIGTERM, so that there is time to requeue the job
  Duration kill;
};

// For ranks that have `span` from their start to the limit. If the `lead` would leave them no time
// to work, they are warned halfway.
Countdown plan_countdown(std::optional<Duration> lead, Duration grace, Duration span);

// For ranks that are warned with just that much left.
Countdown countdown_from(Duration left, Duration grace);

// Until the scheduler is next asked about a limit that may change. If it is cut meanwhile, the
// warning is late by no more than half of its lead.
Duration time_between_questions(std::optional<Duration> lead, Duration grace);

}  // namespace xrun
