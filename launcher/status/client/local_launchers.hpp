// Finding this user's launchers on this host. None of it waits long for any of them.
#pragma once

#include "common/os/environment.hpp"
#include "launcher/status/client/launchers.hpp"

namespace xrun {

// What the names of their sockets tell. Anybody can make a socket, so these are only candidates.
std::vector<JobSummary> find_launchers();

// Those that were started in a scheduler's job, which has that id and gives those variables.
std::vector<JobSummary> find_launchers_in(const std::string& id, const Environment& variables);

// Asks them, and leaves out those that have ended or are somebody else's. The oldest comes first.
std::vector<JobSummary> summaries_of(std::vector<JobSummary> candidates);

// Not open if it has ended, or is somebody else's.
Fd connect_to_launcher(const JobSummary& job);

class LocalLaunchers : public Launchers {
 public:
  LocalLaunchers(const EventLoop& loop, std::vector<JobSummary> candidates);

  void connect(const JobSummary& job, Link::OnFrame on_frame, Link::OnClose on_close) override;
  void send(const Frame& frame) override;
  void hang_up() override;

 private:
  EventLoop loop_;
  std::optional<Link> link_;
  Timer refusal_;
};

}  // namespace xrun
