#include "launcher/time_limit/countdown.hpp"

#include <algorithm>

namespace xrun {
namespace {

// For the agents to leave, and the scheduler to hear of the requeue.
constexpr Duration time_to_requeue = 10s;

// The least with which the ranks keep their whole grace period.
Duration usual_lead(Duration grace) { return 2 * (grace + time_to_requeue); }

}  // namespace

Countdown plan_countdown(std::optional<Duration> lead, Duration grace, Duration span) {
  const Duration wanted = lead.value_or(usual_lead(grace));
  Countdown countdown = countdown_from(wanted < span ? wanted : span / 2, grace);
  if (!lead) countdown.warn = countdown.stop;
  return countdown;
}

Countdown countdown_from(Duration left, Duration grace) {
  return {.warn = left,
          .stop = std::min(grace + time_to_requeue, left / 2),
          .kill = std::min(time_to_requeue, left / 4)};
}

Duration time_between_questions(std::optional<Duration> lead, Duration grace) {
  return std::clamp<Duration>(lead.value_or(usual_lead(grace)) / 2, 10s, 5min);
}

}  // namespace xrun
