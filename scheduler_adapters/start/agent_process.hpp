// Whatever takes agents to their hosts and lives as long as they do: the agent itself, an ssh, srun
// or qrsh process, or an ssh session inside this one.
#pragma once

#include <functional>
#include <string>
#include <string_view>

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
  // Its agents are no longer wanted: closes their stdin, and gives up where that is safe.
  virtual void cancel() = 0;
  // It has not ended when cancelled, and the launcher is about to exit.
  virtual void abandon() {}
};

// Remembers the end of a stream.
class StderrTail {
 public:
  void append(std::string_view bytes);
  // The last few lines that are not blank, joined by "; ".
  std::string last_lines() const;

 private:
  std::string tail_;
};

}  // namespace xrun
