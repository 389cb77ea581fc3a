// The relay is an xrun that `xrun --status` starts on another host, to reach a launcher there.
// The two may be of different versions, so the flag and these messages must not change.
// See docs/protocol.md.
#pragma once

#include "common/os/environment.hpp"
#include "launcher/status/messages.hpp"

namespace xrun {

inline constexpr std::string_view relay_flag = "--status-relay";

struct RelaySearch {
  static constexpr MessageType type = MessageType::relay_search;
  std::string scheduler_job;
  Environment variables;

  static auto fields(auto& m) { return std::tie(m.scheduler_job, m.variables); }
};

// The answer. The caller sends one of these back, and from then on talks to that launcher.
struct RelayFindings {
  static constexpr MessageType type = MessageType::relay_findings;
  std::vector<JobSummary> jobs;

  static auto fields(auto& m) { return std::tie(m.jobs); }
};

// Serves stdin and stdout, until the caller or the launcher has gone.
void run_relay();

// srun holds output back until a line ends, and a login script may print what it likes. So the
// relay's bytes travel in marked lines of hexadecimal.
std::string as_relay_lines(std::string_view bytes);

class RelayDecoder {
 public:
  // These two throw a ProtocolError.
  void feed(std::string_view output);
  std::optional<Frame> next() { return frames_.next(); }

 private:
  std::string line_;
  FrameDecoder frames_;
};

}  // namespace xrun
