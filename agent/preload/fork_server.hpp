#pragma once

#include <functional>
#include <span>

#include "agent/process/rank_plan.hpp"
#include "common/os/fd.hpp"

namespace xrun {

// What a fork server is told once.
struct PreloadSettings {
  std::vector<std::string> modules;
  uint32_t umask = 022;
  bool has_hooks = true;
  bool learns = false;
  bool verbose = false;

  static auto fields(auto& m) {
    return std::tie(m.modules, m.umask, m.has_hooks, m.learns, m.verbose);
  }
};

// The agent's end of a Python process that imports modules and forks ranks. Its calls block.
// python/_xrun_preload/channel.py is the other end.
class ForkServer {
 public:
  struct Answer {
    enum class Kind { ready, forked, unsafe, missing, stale, gone, not_awaited };
    Kind kind{};
    std::string text;
  };
  // Asked every few milliseconds, with the module that is being imported, if any.
  using GoesOnWaiting = std::function<bool(const std::string& module)>;

  // `process` is the first rank's, with the server's hooks. The server dies with this thread.
  ForkServer(ProcessSpec process, const PreloadSettings& settings, std::span<const RankPlan> ranks,
             Fd news);
  ForkServer(const ForkServer&) = delete;
  ForkServer& operator=(const ForkServer&) = delete;
  ~ForkServer();

  // Waits for the imports, and asks whether they are right for these ranks.
  Answer check(std::span<const RankPlan> ranks, const GoesOnWaiting& goes_on);
  // The text has their pids. No rank runs unless that answer has been sent.
  Answer fork(std::span<const RankPlan> ranks, const GoesOnWaiting& goes_on);

  // A server that has learned modules is another process in the same group.
  pid_t group() const { return group_; }
  bool has_been_ready() const { return has_been_ready_; }
  const std::string& module() const { return module_; }
  std::string last_error_line() const;

 private:
  void send(char request, const std::string& body, std::vector<int> descriptors) const;
  Answer next_answer(const GoesOnWaiting& goes_on);

  Fd control_;
  Fd errors_;
  pid_t group_ = 0;
  std::string received_;
  std::string module_;
  int open_checks_ = 0;
  bool has_been_ready_ = false;
};

}  // namespace xrun
