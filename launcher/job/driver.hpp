// The driver is a Python process that has started this xrun by calling xrun.run.
#pragma once

#include <deque>

#include "launcher/job/supervisor.hpp"
#include "rendezvous/net/link.hpp"
#include "rendezvous/protocol/driver_message.hpp"

namespace xrun {

// Both are closed if there is no driver.
struct DriverEnds {
  Fd link;
  Fd report;
};

// Takes XRUN_DRIVER out of the environment. From then on, the driver's death ends this process.
DriverEnds adopt_driver();

// Carries the ranks' requests to the driver, and its answers back.
class DriverLink {
 public:
  // `on_hang_up` is called if the driver no longer wants the job.
  DriverLink(const EventLoop& loop, Fd socket, Supervisor& supervisor, Callback on_hang_up);

  void ask(Frame request);

 private:
  void pass_down(Frame answer);
  void answer_for_driver();

  Supervisor& supervisor_;
  Link link_;
  Timer hang_up_;
  std::deque<DriverMessage> unanswered_;  // without their bytes
  bool has_hung_up_ = false;
};

}  // namespace xrun
