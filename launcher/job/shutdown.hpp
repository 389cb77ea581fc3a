#pragma once

#include "launcher/io/console.hpp"
#include "rendezvous/tree/child_links.hpp"

namespace xrun {

// Stops the launcher's loop once the agents have gone and all output is written, or time is up.
class Shutdown {
 public:
  // Like AgentProcesses::wind_up, for all of the job's agents.
  using WindUp = std::function<void(Duration timeout, const Callback& on_done)>;

  Shutdown(const EventLoop& loop, Console& console, ChildLinks& children, WindUp wind_up)
      : loop_(loop), console_(console), children_(children), wind_up_(std::move(wind_up)) {}

  // Unless it is `orderly`, agents are not given time to exit by themselves.
  void begin(bool orderly);

  // A reader who never reads must not keep alive a job that has been told to end. The ranks have
  // `grace` left, and output gets a little longer. Of several limits the shortest holds.
  void limit(Duration grace);
  // After a suspension, the grace period begins afresh.
  void restart_limit();
  bool is_limited() const { return grace_.has_value(); }

 private:
  void give_up();

  EventLoop loop_;
  Console& console_;
  ChildLinks& children_;
  WindUp wind_up_;
  std::optional<Duration> grace_;
  Timer deadline_{loop_};
  Timer last_message_{loop_};
};

}  // namespace xrun
