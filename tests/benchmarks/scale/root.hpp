#pragma once

#include "benchmarks/scale/network.hpp"
#include "launcher/job/supervisor.hpp"
#include "launcher/startup/wireup.hpp"
#include "launcher/status/timeline.hpp"

namespace xrun::simulation {

// The launcher's own Wireup and Supervisor, with models of its sockets, its clock and srun.
class Root : public Party {
 public:
  Root(Network& network, TreeShape tree)
      : network_(network), tree_(tree), children_(network, tree, root_node) {}

  // As in a Slurm job that may restart, and go on without some of its hosts.
  void make_plan(int ranks_per_node, int stall_seconds);
  // An attempt that has ended is not concluded until then, so that it can be looked at.
  bool has_attempt_ended() const { return static_cast<bool>(conclusion_); }
  void conclude_attempt();
  // Moves the clock to the next timer. False if there is none.
  bool skip_to_next_timer();
  // The same, but no further than to `time`.
  bool advance_toward(Duration time);
  Duration now() const { return now_; }

  void accept(int caller) override;
  void receive(int sender, const FramePointer& frame) override;
  void hung_up(int peer) override;
  void receive_signed(int sender, const SignedMessage& message) override;

  const Plan& plan() const { return supervisor_.value().plan(); }
  const JobState& state() { return supervisor_.value().state(); }
  const AttemptRecord& record() const { return record_.value(); }
  bool is_in_attempt() const { return is_in_attempt_; }
  const std::set<int>& children() const { return children_.all(); }

 private:
  Wireup::Effects wireup_effects();
  Supervisor::Effects supervisor_effects();
  RootEffects::After make_timers();
  void take_caller(int caller, const Frame& first);
  void hand_over();
  void from_child(int child, const Frame& frame);

  Network& network_;
  TreeShape tree_;
  Environment environment_;
  Options options_;
  Plan first_;
  std::map<std::string, int> node_by_name_;
  Children children_;
  std::set<int> orphans_;  // that have called
  std::optional<Wireup> wireup_;
  std::optional<Supervisor> supervisor_;
  std::optional<AttemptRecord> record_;
  bool is_starting_ = true;
  bool is_in_attempt_ = false;
  std::function<void()> conclusion_;
  Duration now_{};
  std::multimap<Duration, std::function<void()>> timers_;
};

}  // namespace xrun::simulation
