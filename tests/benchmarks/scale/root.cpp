#include "benchmarks/scale/root.hpp"

#include <fmt/core.h>

#include "launcher/cli/command_line.hpp"
#include "rendezvous/tree/batcher.hpp"
#include "scheduler_adapters/slurm/srun.hpp"

namespace xrun::simulation {

void Root::make_plan(int ranks_per_node, int stall_seconds) {
  environment_ = {{"SLURM_JOB_ID", "1"},
                  {"SLURM_JOB_NODELIST", fmt::format("gpu[000001-{:06}]", tree_.nodes)},
                  {"SLURM_TASKS_PER_NODE", fmt::format("{}(x{})", ranks_per_node, tree_.nodes)}};
  options_ = parse_options({"--min-np", "1", "--max-restarts", "100", "--fanout",
                            std::to_string(tree_.fanout), "--stall-timeout",
                            std::to_string(stall_seconds), "train"});
  first_ = xrun::make_plan(options_, environment_);

  std::vector<int> nodes(tree_.nodes);
  for (int node = 0; node < tree_.nodes; ++node) nodes[node] = node;
  for (const SlurmStep& step :
       plan_slurm_steps(first_.nodes, nodes, {}, first_.agent_path, environment_)) {
    for (size_t i = 0; i < step.nodes.size(); ++i)
      node_by_name_[step.slurm_names[i]] = step.nodes[i];
  }
  supervisor_.emplace(options_, first_, first_, supervisor_effects());
  wireup_.emplace(options_, first_, environment_, Wireup::Roles{}, wireup_effects());
  wireup_->name_adopter({root_node, "head"});
}

Wireup::Effects Root::wireup_effects() {
  return {.say = [](const Diagnostic&) {},
          .send = [this](int child, const Frame& frame) { network_.send(root_node, child, frame); },
          .start_timer = make_timers(),
          .node_named = [this](const std::string& name) { return node_by_name_.at(name); },
          .gpus_held = [this](int node) { return first_.ranks.local_size(node); },
          .on_check_in = [](int) {},
          .on_round = [](int) {},
          .may_go_without = std::bind_front(&Supervisor::go_without, &*supervisor_),
          .on_left_out = [this](int node) { children_.close(node); },
          .on_failure = [](int, const Diagnostic& fault) { fail("{}", fault.text); },
          .on_ready = [this] { hand_over(); }};
}

Supervisor::Effects Root::supervisor_effects() {
  const auto broadcast = [this](const Frame& frame) {
    children_.broadcast(std::make_shared<Frame>(frame));
  };
  return {.root = {.broadcast = broadcast, .say = [](const Diagnostic&) {}},
          .make_timers = [this] { return make_timers(); },
          .to_agent = std::bind_front(&Children::send_toward, &children_),
          .has_links = [this] { return !children().empty(); },
          .is_cut_from_parent = [](AgentId) { return false; },
          .when_scheduler_has_answered =
              [this](std::function<void()> then) {
                if (!is_in_attempt_) return then();
                conclusion_ = std::move(then);
              },
          .on_attempt_start =
              [this] {
                is_in_attempt_ = true;
                record_.emplace(plan(), now_);
              },
          .on_attempt_end = [] {},
          .on_job_end = [this] { fail("the job has ended: {}", state().reason()); },
          .adopt =
              [this](AgentId orphan) {
                if (orphans_.erase(number_of(orphan)) == 0) return false;
                children_.add(number_of(orphan));
                network_.send(root_node, number_of(orphan), encode(Attached{}));
                return true;
              }};
}

RootEffects::After Root::make_timers() {
  return [this, owner = std::make_shared<char>()](Duration delay, std::function<void()> action) {
    timers_.emplace(now_ + delay, [alive = std::weak_ptr(owner), action = std::move(action)] {
      if (!alive.expired()) action();
    });
  };
}

void Root::accept(int caller) { network_.send(root_node, caller, encode(Greeting{root_node})); }

void Root::receive_signed(int sender, const SignedMessage& message) {
  wireup_->take_announcement(
      decode<Announcement>(message.frame),
      [this, sender, nonce = message.nonce](const Frame& frame) {
        network_.send_signed(root_node, sender, {SignedMessage::Kind::answer, nonce, frame});
      });
}

void Root::receive(int sender, const FramePointer& frame) {
  if (!children_.contains(sender)) return take_caller(sender, *frame);
  unpack(*frame, std::bind_front(&Root::from_child, this, sender));
}

void Root::take_caller(int caller, const Frame& first) {
  const int node = wireup_->identify(first);
  if (is_starting_) {
    children_.add(caller);
    return wireup_->take_caller(node, first);
  }
  orphans_.insert(caller);
  supervisor_->orphan_called(wireup_->agent_of(node));
}

void Root::hung_up(int peer) {
  if (!children_.forget(peer)) return;
  from_child(peer, encode(AgentLost{AgentId{peer}, "the connection closed"}));
  supervisor_->link_closed();
}

void Root::hand_over() {
  is_starting_ = false;
  const NodeSetup& setup = wireup_->setup();
  StartedAgents started{setup.launch(), setup.ports(), setup.has_gpus()};
  for (const int child : children()) started.links[AgentId{child}] = nullptr;
  supervisor_->start(started);
}

void Root::from_child(int child, const Frame& frame) {
  if (is_starting_) return wireup_->from_child(child, frame);
  if (frame.type == Milestones::type) {
    for (const Milestone& milestone : decode<Milestones>(frame).list)
      record_->note(milestone, now_);
    return;
  }
  if (frame.type == RankEnded::type) record_->rank(decode<RankEnded>(frame).rank).ended = now_;
  supervisor_->from_child(AgentId{child}, frame);
}

void Root::conclude_attempt() {
  is_in_attempt_ = false;
  std::exchange(conclusion_, nullptr)();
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
