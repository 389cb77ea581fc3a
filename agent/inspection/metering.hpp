#pragma once

#include "rendezvous/protocol/wait_clock.h"
#include "rendezvous/status/status_messages.hpp"

namespace xrun {

// Adds what one of the rank's logs held at `read_at`.
inline void add_to_meter(RankStatus& status, uint64_t calls, uint64_t wait_clock,
                         Clock::time_point read_at) {
  const int64_t waited = wait_clock_read(wait_clock, read_at.time_since_epoch() / 1ns);
  CallMeter& meter = status.meter ? *status.meter : status.meter.emplace();
  meter.calls += calls;
  meter.waited += Duration(std::max<int64_t>(waited, 0) / 1'000'000);
}

}  // namespace xrun
