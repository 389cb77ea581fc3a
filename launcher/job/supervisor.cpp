#include "launcher/job/supervisor.hpp"

#include "common/error.hpp"

namespace xrun {
namespace {

// Whoever signals one agent may be about to signal all.
constexpr Duration time_for_other_signals = 1s;

}  // namespace

Supervisor::Attempt::Attempt(Plan own_plan, int children, const RootEffects& effects,
                             StoreServer::ToNode to_node)
    : plan(std::move(own_plan)),
      after(effects.after),
      state(plan, children, effects, family),
      store(std::move(to_node)) {}

Supervisor::Supervisor(const Options& options, const Plan& plan, Effects effects)
    : options_(options),
      tree_{plan.ranks.nodes(), options.fanout},
      idle_hosts_(idle_hosts(plan)),
      effects_(std::move(effects)),
      job_timers_(effects_.make_timers()) {
  prepare_attempt(plan);
}

void Supervisor::prepare_attempt(Plan next) {
  const int children = TreeShape{next.ranks.nodes(), tree_.fanout}.child_count(root_node);
  RootEffects effects = effects_.root;
  effects.after = effects_.make_timers();
  if (effects.ask_scheduler)
    effects.ask_scheduler = std::bind_front(&Supervisor::ask_scheduler, this);
  const auto route = [this](int node, const Frame& frame) {
    to_node(node, encode(Routed{node, frame}));
  };
  attempt_.emplace(std::move(next), children, effects, route);
  attempt_->spawns.emplace(
      SpawnedWorlds::Context{.options = options_,
                             .idle_hosts = idle_hosts_,
                             .effects = effects_.spawns,
                             .root = effects,
                             .make_timers = effects_.make_timers,
                             .first = state(),
                             .family = attempt_->family,
                             .to_first_world = route,
                             .take_failure = std::bind_front(&Supervisor::take_failure, this)});
}

void Supervisor::start(const Launch& launch) {
  running_ = true;
  for (int child = 0; child < tree_.child_count(root_node); ++child) busy_children_.add(child);
  attempt_->plan.launch = launch;
  attempt_->plan.launch.universe_size = universe_size(options_, plan());
  attempt_->plan.launch.may_add_hosts = !idle_hosts_.empty();
  start_attempt();
}

void Supervisor::start_attempt() {
  for (int child = 0; child < tree_.child_count(root_node); ++child) {
    if (!plan().launch.node_of_agent(child)) busy_children_.remove(child);
  }
  busy_children_.begin_attempt();
  effects_.on_attempt_start();
  effects_.root.broadcast(encode(plan().launch));
}

void Supervisor::from_child(int child, const Frame& frame) {
  switch (frame.type) {
    case Routed::type: return to_node(decode<Routed>(frame).node, frame);
    case Failure::type: return take_failure(state(), frame);
    case RankEnded::type:
      state().from_tree(frame);
      return attempt_->spawns->first_worlds_rank_ended(decode<RankEnded>(frame).rank);
    case AgentLost::type: return take_loss(child, decode<AgentLost>(frame));
    case AgentSignalled::type: return take_signal_to_agent(decode<AgentSignalled>(frame));
    case AttemptDone::type:
      restarts_.agent_done(child, decode<AttemptDone>(frame));
      busy_children_.finished(child);
      return conclude_if_done();
    default:
      if (!attempt_->store.receive(frame) && !attempt_->spawns->receive(frame))
        state().from_tree(frame);
  }
}

void Supervisor::to_node(int node, const Frame& frame) const {
  check_node(plan().ranks, node);
  effects_.to_agent(plan().launch.agent_of(node), frame);
}

void Supervisor::end(int status, const Diagnostic& message, int signal) {
  restarts_.rule_out(state().ending() ? message.text : "");
  state().end(status, message, signal);
  if (restart_delays_ > 0) conclude_if_done();
}

void Supervisor::take_failure(JobState& world, const Frame& frame) {
  const bool was_ending = state().ending();
  world.from_tree(frame);
  const auto failure = decode<Failure>(frame);
  const bool cannot_run =
      failure.status == exit_status::cannot_execute || failure.status == exit_status::not_found;
  // Other failures that come second may be the first one's doing.
  const bool counts = cannot_run || state().ending() != was_ending;
  if (counts && !failure.allows_restart) restarts_.rule_out(was_ending ? failure.text : "");
}

void Supervisor::take_loss(int child, AgentLost lost) {
  const int agent = lost.node;
  const bool had_work = busy_children_.contains(child);
  busy_children_.remove(agent);
  const std::optional<int> node = plan().launch.node_of_agent(agent);
  if (!node) return;  // the job has already gone on without it
  lost.node = *node;
  if (effects_.is_cut_from_parent(agent)) {
    lost.reason +=
        fmt::format("; {} and {} both reach the launcher, but not each other",
                    plan().name_nodes({tree_.parent_of(agent)}), plan().name_nodes({*node}));
  }
  restarts_.agent_lost(agent, plan().describe_loss(lost), had_work);
  if (!had_work) return;
  state().from_tree(encode(lost));
  if (plan().launch.min_ranks > 0) await_lost_ranks(lost);
}

void Supervisor::await_lost_ranks(const AgentLost& lost) {
  const std::string host = plan().name_nodes({lost.node});
  const auto time = time_for_lost_ranks_to_end(lost.how, options_.heartbeat_timeout);
  if (!time) {
    return restarts_.rule_out(
        fmt::format("with --heartbeat-timeout 0, the ranks on {} may never end", host));
  }
  delay_restart(*time);
  if (lost.how != LinkEnd::broken || !restarts_.would_restart(plan(), state().status())) return;
  effects_.root.say(
      fmt::format("waiting {} for {} to notice and end its ranks (--heartbeat-timeout)",
                  format_duration(*time), host));
}

void Supervisor::take_signal_to_agent(const AgentSignalled& news) {
  const std::optional<int> node = plan().launch.node_of_agent(news.agent);
  if (!node) return;  // the job has already gone on without it
  check_node(plan().ranks, *node);
  const std::string text = fmt::format("the agent on {} received {}", plan().name_nodes({*node}),
                                       signal_name(news.signal));
  const bool had_work = news.finished_attempt != plan().launch.attempt;
  restarts_.agent_unfit(news.agent, text, had_work);
  delay_restart(time_for_other_signals);
  if (had_work || state().ending()) state().agent_signalled(news.signal, text);
}

void Supervisor::delay_restart(Duration time) {
  ++restart_delays_;
  job_timers_(time, [this] {
    if (--restart_delays_ == 0) conclude_if_done();
  });
}

void Supervisor::ask_scheduler(const RootEffects::OnEnding& on_answer) {
  effects_.root.ask_scheduler([this, on_answer](const std::optional<SchedulerEnding>& ending) {
    if (ending) restarts_.rule_out_silently();
    on_answer(ending);
  });
}

void Supervisor::conclude_if_done() {
  if (!running_ || effects_.has_late_agents()) return;
  if (effects_.has_links() && !(plan().launch.may_restart() && busy_children_.empty())) return;
  for (JobState* spawned : spawned_states()) spawned->settle();
  state().settle();
  effects_.when_scheduler_has_answered([this] { conclude(); });
}

void Supervisor::conclude() {
  state().tell_of_kills();
  for (JobState* spawned : spawned_states()) spawned->tell_of_kills();
  if (restart_delays_ > 0 && restarts_.would_restart(plan(), state().status())) return;
  effects_.on_attempt_end();
  Restarts::Verdict verdict = restarts_.decide(plan(), state().status(), state().reason());
  if (!verdict.text.empty()) effects_.root.say(verdict.text);
  if (verdict.next) {
    prepare_attempt(std::move(*verdict.next));
    return start_attempt();
  }
  if (verdict.status != 0) final_status_ = verdict.status;
  running_ = false;
  effects_.on_job_end();
}

}  // namespace xrun
