#pragma once

#include "launcher/status/messages.hpp"
#include "rendezvous/net/link.hpp"

namespace xrun {

// Longer than a launcher waits for a silent host.
inline constexpr Duration time_for_status = 5s;

// The user's launchers on one host, this one or another. One of them can be talked to.
class Launchers {
 public:
  virtual ~Launchers() = default;

  std::string host;
  std::vector<JobSummary> jobs;

  // Neither handler is called from inside these two.
  virtual void connect(const JobSummary& job, Link::OnFrame on_frame, Link::OnClose on_close) = 0;
  virtual void send(const Frame& frame) = 0;
  // No handler is called after this.
  virtual void hang_up() = 0;
};

}  // namespace xrun
