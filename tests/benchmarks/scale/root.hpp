#pragma once

#include "benchmarks/scale/network.hpp"
#include "launcher/job/job_state.hpp"
#include "launcher/startup/wireup.hpp"
#include "launcher/status/timeline.hpp"

namespace xrun::simulation {

// The launcher's own objects, joined as Startup and Job join them, on a clock that jumps.
class Root : public Party {
 public:
  explicit Root(Network& network) : network_(network) {}

  // As in a Slurm job.
  void make_plan(TreeShape tree, int ranks_per_node, int stall_seconds);
  // The first attempt begins by itself, when all agents have reported.
  void begin_attempt();
  // Moves the clock to the next timer. False if there is none.
  bool skip_to_next_timer();
  // The same, but no further than to `time`.
  bool advance_toward(Duration time);
  Duration now() const { return now_; }

  void accept(int caller) override;
  void receive(int sender, const FramePointer& frame) override;

  const Plan& plan() const { return plan_; }
  const JobState& state() const { return state_.value(); }
  const AttemptRecord& record() const { return record_.value(); }

 private:
  void assign();
  void finish_wireup();
  void from_child(const Frame& frame);
  void broadcast(const Frame& frame);

  Network& network_;
  TreeShape tree_;
  Environment environment_;
  Options options_;
  Plan plan_;
  std::map<std::string, int> node_by_name_;
  std::optional<Wireup> wireup_;
  std::vector<int> children_;
  std::optional<JobState> state_;
  std::optional<AttemptRecord> record_;
  Duration now_{};
  std::multimap<Duration, std::function<void()>> timers_;
};

}  // namespace xrun::simulation
