#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <set>

#include "agent/process/descendants.hpp"
#include "agent/process/parallel_tasks.hpp"
#include "agent/process/rank_forker.hpp"
#include "agent/process/rank_streams.hpp"
#include "common/error.hpp"
#include "common/os/background_thread.hpp"
#include "common/os/event_loop.hpp"
#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// The node's rank processes, from their start until they and all their descendants are gone.
// The process must be a subreaper, and have no other children than PMIx and fork servers.
class LocalRanks {
 public:
  struct Handlers {
    std::function<void(RankId, pid_t, RankPipes)> on_started;
    std::function<void(int spawn, int status, const Diagnostic&)> on_failure;
    // No more of that world's ranks will be started.
    std::function<void(int spawn)> on_start_over;
    std::function<void(RankId, ProcessEnd)> on_ended;
    std::function<void(const Diagnostic&)> on_notice;
    // Whenever no process is left. Gives the ranks that outlasted the grace period, and the
    // command names of what ranks left behind.
    std::function<void(const std::vector<RankId>&, std::vector<std::string>)> on_all_gone;
  };

  // Runs off the loop, before the first rank starts. Returns notices.
  using Preparation = std::function<std::vector<Diagnostic>(std::vector<RankPlan>&)>;

  // `forker` may be null. It serves only the job's first world.
  LocalRanks(const EventLoop& loop, Duration grace, RankForker* forker, Handlers handlers);

  // Once for each world. A `timeout` of 0 is none.
  void start(int spawn, std::vector<RankPlan> plans, Preparation prepare, Duration timeout);
  // Kills one spawned world's ranks.
  void abandon(int spawn);
  // No deadline passes between SIGSTOP and SIGCONT. Each then begins afresh.
  void signal(int signal);
  // Signals the ranks, and kills them after the grace period or `at_most`, whichever is shorter.
  void stop(int signal, Duration at_most = Duration::max());
  // Fork servers do not count.
  bool has_children() const;

 private:
  void start_spawn_deadline();
  void spawn_all(int world, std::vector<RankPlan>& plans);
  void fork_where_possible(std::vector<RankPlan>& plans);
  bool fork_batch(std::span<RankPlan> plans, const RankForker::Caller& caller);
  void started(RankId rank, pid_t pid, RankPipes pipes);
  void reap();
  void ended(pid_t pid, ProcessEnd end);
  void kill_everything();
  bool is_fork_server(const ProcessFacts& child) const;
  void sweep();
  bool may_yet_finish(const ProcessFacts& child) const;
  void kill_leftover(const ProcessFacts& child);
  void declare_gone();

  EventLoop loop_;
  Duration grace_;
  RankForker* forker_;
  Handlers handlers_;
  SignalWatch child_ended_;
  // These must live as long as the ranks: their parent-death signal follows the thread.
  BackgroundThread spawner_;
  ParallelTasks spawns_;
  Timer plans_kept_{loop_};
  std::atomic<bool> spawning_cancelled_ = false;
  std::deque<int> spawning_;  // the worlds whose ranks are still to be started
  std::set<int> abandoned_;
  Timer spawn_deadline_;
  std::map<pid_t, RankId> running_;
  std::map<pid_t, ProcessEnd> ended_before_reported_;

  bool suspended_ = false;
  Duration start_timeout_{};
  std::optional<Duration> grace_given_;
  int stop_signal_ = 0;
  std::set<pid_t> signalled_groups_;
  Timer grace_timer_;
  Timer linger_timer_;
  Timer give_up_timer_;
  std::optional<Clock::time_point> sweeping_since_;
  ino_t job_input_pipe_ = 0;
  std::vector<RankId> killed_ranks_;
  std::set<pid_t> killed_groups_;  // of those ranks
  std::set<pid_t> killed_leftovers_;
  std::vector<std::string> leftover_commands_;
  bool has_lacked_a_terminal_ = false;
  bool all_gone_ = true;
};

}  // namespace xrun
