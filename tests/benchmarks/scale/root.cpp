#include "benchmarks/scale/root.hpp"

#include <fmt/core.h>

#include "launcher/cli/command_line.hpp"
#include "rendezvous/tree/ending_batcher.hpp"
#include "scheduler_adapters/slurm/srun.hpp"

namespace xrun::simulation {

void Root::make_plan(TreeShape tree, int ranks_per_node, int stall_seconds) {
  tree_ = tree;
  environment_ = {{"SLURM_JOB_ID", "1"},
                  {"SLURM_JOB_NODELIST", fmt::format("gpu[000001-{:06}]", tree.nodes)},
                  {"SLURM_TASKS_PER_NODE", fmt::format("{}(x{})", ranks_per_node, tree.nodes)}};
  options_ = parse_options({"--stall-timeout", std::to_string(stall_seconds), "train"});
  plan_ = xrun::make_plan(options_, environment_);

  std::vector<int> nodes(tree.nodes);
  for (int node = 0; node < tree.nodes; ++node) nodes[node] = node;
  for (const SlurmStep& step :
       plan_slurm_steps(plan_.nodes, nodes, {}, plan_.agent_path, environment_)) {
    for (size_t i = 0; i < step.nodes.size(); ++i)
      node_by_name_[step.slurm_names[i]] = step.nodes[i];
  }
  wireup_.emplace(plan_, tree);
}

void Root::accept(int caller) { network_.send(root_node, caller, encode(Greeting{root_node})); }

void Root::receive(int sender, const FramePointer& frame) {
  if (state_) return unpack(*frame, std::bind_front(&Root::from_child, this));
  if (frame->type == CheckIn::type) {
    auto message = decode<CheckIn>(*frame);
    const int node = node_by_name_.at(message.name_in_scheduler);
    wireup_->check_in(node, std::move(message));
    if (wireup_->all_checked_in()) assign();
    return;
  }
  wireup_->take_probe_report(sender, decode<ProbeReport>(*frame));
  if (wireup_->all_have_probed()) finish_wireup();
}

void Root::assign() {
  wireup_->settle_gpus(options_, environment_,
                       [this](int node) { return plan_.ranks.local_size(node); });
  for (int node = 0; node < tree_.nodes; ++node)
    network_.send(root_node, node, encode(wireup_->assignment(node)));
}

void Root::finish_wireup() {
  plan_.launch = wireup_->launch();
  for (int node = 0; node < tree_.nodes; ++node) {
    tree_.parent_of(node) == root_node ? children_.push_back(node)
                                       : network_.hang_up(root_node, node);
  }
  begin_attempt();
}

void Root::begin_attempt() {
  if (state_) ++plan_.launch.attempt;
  timers_.clear();
  state_.emplace(plan_, static_cast<int>(children_.size()),
                 RootEffects{.broadcast = std::bind_front(&Root::broadcast, this),
                             .say = [](const Diagnostic&) {},
                             .after =
                                 [this](Duration delay, std::function<void()> action) {
                                   timers_.emplace(now_ + delay, std::move(action));
                                 }});
  record_.emplace(plan_, now_);
  broadcast(encode(plan_.launch));
}

void Root::from_child(const Frame& frame) {
  if (frame.type == Milestones::type) {
    for (const Milestone& milestone : decode<Milestones>(frame).list)
      record_->note(milestone, now_);
    return;
  }
  if (frame.type == RankEnded::type) {
    const auto message = decode<RankEnded>(frame);
    record_->rank(message.rank).ended = now_;
  }
  if (frame.type == AgentLost::type) {
    const auto lost = decode<AgentLost>(frame);
    return state_->agent_lost(describe_loss(plan_.nodes.at(number_of(lost.agent)), lost));
  }
  state_->from_tree(frame);
}

void Root::broadcast(const Frame& frame) {
  network_.broadcast(root_node, children_, std::make_shared<Frame>(frame));
}

bool Root::advance_toward(Duration time) {
  if (!timers_.empty() && timers_.begin()->first <= time) return skip_to_next_timer();
  now_ = time;
  return false;
}

bool Root::skip_to_next_timer() {
  if (timers_.empty()) return false;
  const auto timer = timers_.extract(timers_.begin());
  now_ = timer.key();
  timer.mapped()();
  return true;
}

}  // namespace xrun::simulation
