#include "launcher/io/launcher_signals.hpp"

#include <unistd.h>

#include <csignal>

#include "common/error.hpp"
#include "common/os/process.hpp"

namespace xrun {

LauncherSignals::Handlers LauncherSignals::before_the_job() {
  const auto give_up = [](int signal, bool) {
    throw Error(exit_status::signal_base + signal, "giving up on " + signal_name(signal));
  };
  return {.end_job = give_up, .signal_ranks = [](int) {}, .on_resumed = [] {}};
}

LauncherSignals::LauncherSignals(const EventLoop& loop, Handlers handlers)
    : handlers_(std::move(handlers)) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    // As under nohup, or in a script's background. A job must still be able to be ended.
    if (signal != SIGTERM && is_ignored(signal)) continue;
    watches_.emplace_back(loop, signal, [this, signal] { interrupt(signal); });
  }
  for (const int signal : {SIGUSR1, SIGUSR2}) {
    watches_.emplace_back(loop, signal, [this, signal] { handlers_.signal_ranks(signal); });
  }
  if (!is_ignored(SIGTSTP)) watches_.emplace_back(loop, SIGTSTP, [this] { suspend(); });
  if (isatty(STDOUT_FILENO) != 0 || isatty(STDERR_FILENO) != 0)
    watches_.emplace_back(loop, SIGWINCH, handlers_.on_resized);
}

void LauncherSignals::interrupt(int signal) {
  const bool insisting = signal == SIGINT && ending_signal_ != 0;
  if (ending_signal_ == 0) ending_signal_ = signal;
  handlers_.end_job(signal, insisting);
}

// Ctrl-Z reaches only the launcher.
void LauncherSignals::suspend() const {
  handlers_.signal_ranks(SIGSTOP);
  handlers_.on_suspending();
  raise(SIGSTOP);
  handlers_.on_resized();  // only the foreground gets SIGWINCH
  handlers_.signal_ranks(SIGCONT);
  handlers_.on_resumed();
}

}  // namespace xrun
