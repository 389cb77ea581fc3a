#include "agent/process/local_ranks.hpp"

#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>

#include "agent/process/pmix_process.hpp"
#include "common/error.hpp"

namespace xrun {
namespace {

// Lets what a rank left behind end by itself.
constexpr Duration linger = 100ms;
constexpr Duration timeout_with_leftover = 1s;
// A process stuck in a driver or on a dead file server outlives SIGKILL.
constexpr Duration timeout_after_kill = 10s;
constexpr size_t ranks_worth_a_thread = 8;

}  // namespace

LocalRanks::LocalRanks(const EventLoop& loop, Duration grace, RankForker* forker, Handlers handlers)
    : loop_(loop),
      grace_(grace),
      forker_(forker),
      handlers_(std::move(handlers)),
      child_ended_(loop, SIGCHLD, [this] { reap(); }),
      spawn_deadline_(loop),
      grace_timer_(loop),
      linger_timer_(loop),
      give_up_timer_(loop) {}

void LocalRanks::start(int spawn, std::vector<RankPlan> plans, Preparation prepare,
                       Duration timeout) {
  all_gone_ = false;
  sweeping_since_.reset();
  for (Timer* timer : {&linger_timer_, &give_up_timer_}) timer->cancel();
  spawning_.push_back(spawn);
  start_timeout_ = timeout;
  if (spawning_.size() == 1) start_spawn_deadline();
  spawner_.run([this, spawn, plans = std::move(plans), prepare = std::move(prepare)]() mutable {
    try {
      for (const Diagnostic& notice : prepare(plans)) {
        loop_.post([this, notice] { handlers_.on_notice(notice); });
      }
      if (forker_ != nullptr && spawn == 0) fork_where_possible(plans);
      spawn_all(spawn, plans);
    } catch (const std::exception& error) {
      loop_.post([this, spawn, status = status_of(error), message = diagnostic_of(error)] {
        handlers_.on_failure(spawn, status, message);
      });
    }
    loop_.post([this, spawn, plans = std::move(plans)]() mutable {
      // Freeing all the environments takes CPU time from ranks that are just starting.
      plans_kept_.start(1s, [plans = std::move(plans)] {});
      spawning_.pop_front();
      if (spawning_.empty()) ended_before_reported_.clear();
      start_spawn_deadline();
      handlers_.on_start_over(spawn);
      reap();
    });
  });
}

void LocalRanks::abandon(int spawn) {
  abandoned_.insert(spawn);
  for (const auto& [pid, rank] : running_) {
    if (rank.spawn == spawn && kill(-pid, SIGKILL) != 0) kill(pid, SIGKILL);
  }
}

void LocalRanks::start_spawn_deadline() {
  spawn_deadline_.cancel();
  if (spawning_.empty() || suspended_ || start_timeout_ == 0s) return;
  spawn_deadline_.start(start_timeout_, [this] {
    std::string awaited = forker_ != nullptr ? forker_->awaited() : "";
    if (awaited.empty())
      awaited = "starting the ranks; is the program or its directory on a stuck file server?";
    handlers_.on_failure(spawning_.front(), exit_status::deadline,
                         {fmt::format("gave up after {} (--start-timeout) {}",
                                      format_duration(start_timeout_), awaited),
                          Cause::host_down});
  });
}

// Runs on the spawner thread, because exec and directory look-ups can block on a file server.
void LocalRanks::spawn_all(int world, std::vector<RankPlan>& plans) {
  const Fd null = open_dev_null();
  const sigset_t altered = altered_signals();
  // A thread stands still until its child has begun to exec, and then waits for a CPU again.
  spawns_.run(plans.size(), 1 + plans.size() / ranks_worth_a_thread, [&](size_t i) {
    if (spawning_cancelled_) return;
    RankStreams streams(plans[i], null);
    ProcessSpec& process = plans[i].process;
    process.parent_death_signal = SIGKILL;
    process.traceable = true;
    process.signals_to_reset = altered;
    const pid_t pid = spawn(process);
    const auto pipes = std::make_shared<RankPipes>(streams.take_pipes());
    loop_.post([this, rank = RankId{plans[i].rank, world}, pid, pipes] {
      started(rank, pid, std::move(*pipes));
    });
  });
}

// Runs on the spawner thread. It leaves the plans of those that are to be spawned.
void LocalRanks::fork_where_possible(std::vector<RankPlan>& plans) {
  const RankForker::Caller caller{spawning_cancelled_, [this](const Diagnostic& notice) {
                                    loop_.post([this, notice] { handlers_.on_notice(notice); });
                                  }};
  forker_->await_servers(plans, caller);
  for (auto first = plans.begin(); first != plans.end() && !spawning_cancelled_;) {
    const auto limit = first + std::min(plans.end() - first, RankForker::most_at_once);
    const auto last = std::find_if(
        first, limit, [&](const RankPlan& plan) { return plan.fork_server != first->fork_server; });
    first =
        first->fork_server && fork_batch({first, last}, caller) ? plans.erase(first, last) : last;
  }
}

bool LocalRanks::fork_batch(std::span<RankPlan> plans, const RankForker::Caller& caller) {
  const Fd null = open_dev_null();
  std::vector<RankStreams> streams;
  for (RankPlan& plan : plans) streams.emplace_back(plan, null);
  const std::vector<pid_t> pids = forker_->fork_ranks(plans, caller);
  for (size_t i = 0; i < pids.size(); ++i) {
    const auto ends = std::make_shared<RankPipes>(streams[i].take_pipes());
    loop_.post([this, rank = plans[i].rank, pid = pids[i], ends] {
      started({rank}, pid, std::move(*ends));
    });
  }
  return !pids.empty();
}

void LocalRanks::started(RankId rank, pid_t pid, RankPipes pipes) {
  running_[pid] = rank;
  struct stat input {};
  if (pipes.input && fstat(pipes.input.get(), &input) == 0) job_input_pipe_ = input.st_ino;
  if (pipes.terminal_error != 0 && !std::exchange(has_lacked_a_terminal_, true)) {
    handlers_.on_notice(
        fmt::format("some ranks write to pipes, since no terminal can be opened for them: {}",
                    pipes.terminal_error == ENOSPC ? "the host has run out (kernel.pty.max)"
                                                   : errno_text(pipes.terminal_error)));
  }
  handlers_.on_started(rank, pid, std::move(pipes));
  if (const auto early = ended_before_reported_.extract(pid)) {
    ended(pid, early.mapped());
  } else if (abandoned_.contains(rank.spawn)) {
    kill(-pid, SIGKILL);
  } else if (stop_signal_ != 0) {
    kill(-pid, stop_signal_);
  } else if (suspended_) {
    kill(-pid, SIGSTOP);
  }
}

void LocalRanks::reap() {
  int status = 0;
  pid_t pid = 0;
  while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
    ended(pid, ProcessEnd::from_wait_status(status));
  if (!spawning_.empty() || !running_.empty()) return;

  const bool orphans_remain = pid == 0 && has_children();
  if (!orphans_remain) return declare_gone();
  if (sweeping_since_) return sweep();
  if (!linger_timer_.pending()) linger_timer_.start(linger, [this] { sweep(); });
}

bool LocalRanks::has_children() const {
  siginfo_t ignored{};
  if (waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT) != 0) return false;
  return forker_ == nullptr ||
         !std::ranges::all_of(list_children(), std::bind_front(&LocalRanks::is_fork_server, this));
}

bool LocalRanks::is_fork_server(const ProcessFacts& child) const {
  return forker_ != nullptr && forker_->owns(child);
}

void LocalRanks::ended(pid_t pid, ProcessEnd end) {
  if (const auto rank = running_.extract(pid)) return handlers_.on_ended(rank.mapped(), end);
  if (!spawning_.empty()) ended_before_reported_[pid] = end;
  if (forker_ != nullptr) forker_->note_end(pid, end);
}

void LocalRanks::signal(int signal) {
  if (signal == SIGSTOP) {
    suspended_ = true;
    for (Timer* timer : {&spawn_deadline_, &grace_timer_}) timer->cancel();
  } else if (signal == SIGCONT && std::exchange(suspended_, false)) {
    if (grace_given_ && !all_gone_)
      grace_timer_.start(*grace_given_, [this] { kill_everything(); });
    start_spawn_deadline();
  }
  for (const auto& [pid, rank] : running_) {
    if (kill(-pid, signal) != 0) kill(pid, signal);  // it has left its own group
  }
}

void LocalRanks::stop(int signal_number, Duration at_most) {
  if (all_gone_) return;
  spawning_cancelled_ = true;
  const Duration grace = signal_number == SIGKILL ? 0ms : std::min(grace_, at_most);
  if (stop_signal_ == 0) {
    stop_signal_ = signal_number;
    for (const auto& [pid, rank] : running_) signalled_groups_.insert(pid);
    signal(signal_number);
  }
  signal(SIGCONT);  // a stopped rank would never see it
  if (grace_given_ && grace >= *grace_given_) return;
  grace_given_ = grace;
  grace_timer_.start(grace, [this] { kill_everything(); });
}

void LocalRanks::kill_everything() {
  for (const auto& [pid, rank] : running_) {
    if (killed_groups_.insert(pid).second && grace_given_ == grace_ && grace_ > 0s)
      killed_ranks_.push_back(rank);
  }
  stop_signal_ = SIGKILL;
  signal(SIGKILL);
  sweep();
}

// Each death hands us the next layer of orphans, and brings us back here.
void LocalRanks::sweep() {
  if (!sweeping_since_) sweeping_since_ = Clock::now();
  bool any_spared = false;
  // With the ranks gone, they are about to end.
  const bool may_be_tool = ToolsAtWork::any() && stop_signal_ != SIGKILL;
  for (const ProcessFacts& child : list_children()) {
    if (is_pmix_server(child.pid) || is_fork_server(child)) continue;
    // Its wrapper script died of the signal, but it may be writing a checkpoint.
    const bool saving = signalled_groups_.contains(child.group) && child.catches(stop_signal_);
    if (saving || may_be_tool || may_yet_finish(child)) {
      any_spared = true;
    } else {
      kill_leftover(child);
    }
  }
  // A child that changes parents while /proc is being read can be missed.
  linger_timer_.start(linger, [this] { reap(); });
  if (any_spared) return give_up_timer_.cancel();
  if (give_up_timer_.pending()) return;
  give_up_timer_.start(timeout_after_kill, [this] {
    handlers_.on_notice("processes outlive SIGKILL; a driver or file server may be stuck");
    declare_gone();
  });
}

// A filter, as in `exec > >(gzip >log)`, still holds a rank's output, and ends when it has written
// that. Any other busy process may be on its way out, as Python's resource tracker is.
bool LocalRanks::may_yet_finish(const ProcessFacts& child) const {
  const std::optional<ino_t> input = input_pipe_of(child.pid);
  const bool is_filter = input && input != job_input_pipe_;
  if (stop_signal_ == SIGKILL || !(is_filter || child.is_busy())) return false;
  const Duration timeout =
      is_filter && child.is_busy() ? grace_ : std::min(grace_, timeout_with_leftover);
  return Clock::now() - *sweeping_since_ < timeout;
}

void LocalRanks::kill_leftover(const ProcessFacts& child) {
  kill(child.pid, SIGKILL);
  const bool is_news =
      child.state != 'Z' && !running_.contains(child.pid) && !killed_groups_.contains(child.group);
  if (is_news && killed_leftovers_.insert(child.pid).second) {
    leftover_commands_.push_back(child.command);
  }
}

void LocalRanks::declare_gone() {
  for (Timer* timer : {&grace_timer_, &linger_timer_, &give_up_timer_}) timer->cancel();
  if (std::exchange(all_gone_, true)) return;
  handlers_.on_all_gone(std::exchange(killed_ranks_, {}), std::exchange(leftover_commands_, {}));
}

}  // namespace xrun
