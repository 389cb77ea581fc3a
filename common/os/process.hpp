#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "common/os/environment.hpp"
#include "common/text/duration.hpp"

namespace xrun {

struct ProcessSpec {
  // argv[0] is looked up in the environment's PATH, then in the working directory.
  std::vector<std::string> argv;
  Environment environment;
  std::string directory;  // empty: ours
  int input = 0;
  int output = 1;
  int errors = 2;
  // Every child leads a process group. A session also takes it away from the terminal.
  bool new_session = false;
  // Sent when the spawning *thread* ends.
  int parent_death_signal = 0;
  // Lets our other children attach to it where Yama would allow only ancestors. Not inherited.
  bool traceable = false;
  std::vector<int> cpus;  // empty: ours
  // What altered_signals() said. Whoever starts many processes can spare each some 60 system calls.
  std::optional<sigset_t> signals_to_reset;
};

// Those that this process catches or ignores.
sigset_t altered_signals();

// The child has default signal handling and only the three descriptors.
// Throws an Error with status 126 or 127 when the program cannot be run.
pid_t spawn(const ProcessSpec& spec);

// The first executable of that name in the environment's PATH.
std::optional<std::string> find_in_path(const std::string& name, const Environment& environment);

struct ProcessEnd {
  int code = 0;
  int signal = 0;

  static ProcessEnd from_wait_status(int status);
  int shell_status() const;
  // "exited with status 3", "was killed by SIGSEGV".
  std::string describe() const;

  static auto fields(auto& self) { return std::tie(self.code, self.signal); }
};

std::string signal_name(int signal);
bool is_ignored(int signal);

class AllSignalsBlocked {
 public:
  AllSignalsBlocked();
  AllSignalsBlocked(const AllSignalsBlocked&) = delete;
  AllSignalsBlocked& operator=(const AllSignalsBlocked&) = delete;
  ~AllSignalsBlocked();

 private:
  sigset_t previous_;
};

}  // namespace xrun
