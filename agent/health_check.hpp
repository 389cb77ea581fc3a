#pragma once

#include "common/os/background_thread.hpp"
#include "common/os/event_loop.hpp"
#include "rendezvous/protocol/membership_messages.hpp"
#include "rendezvous/protocol/wireup_messages.hpp"

namespace xrun {

// Finds out whether this host is fit for an attempt, by its GPUs and the user's --health-check.
// Nothing else may reap the agent's children meanwhile.
class HealthCheck {
 public:
  using OnReport = std::function<void(const HealthReport&)>;

  // What the references name outlives it.
  HealthCheck(const EventLoop& loop, const Ticket& ticket, const Environment& environment,
              OnReport on_report);

  // A second query for one attempt gets the first one's answer.
  void answer(HealthQuery query, const Assignment& node);

 private:
  void finish(const HealthReport& report);

  EventLoop loop_;
  const Ticket& ticket_;
  const Environment& environment_;
  OnReport on_report_;
  std::optional<int> attempt_;
  std::optional<HealthReport> report_;
  Timer deadline_;
  BackgroundThread thread_;
};

}  // namespace xrun
