// Whatever takes agents to their hosts and lives as long as they do: the agent itself, an ssh, srun
// or qrsh process, or an ssh session inside this one.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "common/error.hpp"

namespace xrun {

class AgentProcess {
 public:
  // Called once, from the loop, never from inside a constructor or cancel(), and not after this
  // object is destroyed. `how` reads like "ssh exited with status 255".
  using OnEnd = std::function<void(const std::string& how)>;

  virtual ~AgentProcess() = default;

  // "ssh", "libssh2", "srun" ...: what is in use now.
  virtual std::string name() const = 0;
  // What it can tell about a start that failed or is late: the end of its stderr, or the step that
  // it is waiting in. One line, perhaps empty.
  virtual std::string last_words() const = 0;
  // Why that is, as far as it knows.
  virtual Cause cause() const = 0;
  // Its agents are no longer wanted: closes their stdin, and gives up where that is safe.
  virtual void cancel() = 0;
  // It has not ended when cancelled, and the launcher is about to exit.
  virtual void abandon() {}
};

// What an agent prints when it fails. Until it has a link only its stderr reaches the launcher, so
// a line there carries the cause. StderrTail takes that line out again.
std::string agent_error_lines(const Diagnostic& error);

// Remembers the end of a stream.
class StderrTail {
 public:
  using CauseIn = std::function<std::optional<Cause>(const std::string& last_lines)>;

  void append(std::string_view bytes);
  // The last few lines that are not blank, joined by "; ".
  std::string last_lines() const;
  // The agent's own, or else what the words of its starter, a shell or the system mean.
  Cause cause(const CauseIn& starters_cause = {}) const;

 private:
  std::string tail_;
};

}  // namespace xrun
