#include "launcher/job/supervisor.hpp"

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "launcher/plan/shown_ranks.hpp"

namespace xrun {
namespace {

// Whoever signals one agent may be about to signal all.
constexpr Duration time_for_other_signals = 1s;
// Hosts that come or go together cost one restart.
constexpr Duration time_for_other_changes = 1s;

}  // namespace

Supervisor::Attempt::Attempt(Plan own_plan, int children, const RootEffects& effects,
                             StoreServer::ToNode to_node)
    : plan(std::move(own_plan)),
      after(effects.after),
      state(plan, children, effects, family),
      store(std::move(to_node)) {}

Supervisor::Supervisor(const Options& options, const Plan& plan, const Plan& at_capacity,
                       Effects effects)
    : options_(options),
      first_(plan),
      idle_hosts_(idle_hosts(plan)),
      effects_(std::move(effects)),
      job_timers_(effects_.make_timers()),
      restarts_(options, roster_),
      turnover_(options, plan.launch.is_elastic(), roster_, restarts_, turnover_effects()) {
  const TreeShape tree{at_capacity.ranks.nodes(), options.fanout};
  roster_.reserve(tree.nodes);
  for (int node = 0; node < tree.nodes; ++node) {
    Roster::Agent& agent = roster_.enrol(AgentId{node}, at_capacity, node);
    agent.parent = tree.parent_of(AgentId{node});
    if (node < plan.ranks.nodes()) agent.state = Roster::State::active;
  }
  prepare_attempt(plan);
}

Turnover::Effects Supervisor::turnover_effects() {
  RootEffects root = effects_.root;
  root.after = job_timers_;
  const auto adopt = [this](AgentId orphan) {
    if (!effects_.adopt(orphan)) return false;
    busy_children_.add(orphan);
    busy_children_.await(orphan);
    return true;
  };
  const auto on_gone = [this](AgentId agent, Removal why) {
    busy_children_.remove(agent);
    effects_.on_gone(agent, why);
  };
  return {std::move(root), effects_.to_agent, adopt, on_gone, [this] { proceed(); }};
}

void Supervisor::prepare_attempt(Plan next) {
  RootEffects effects = effects_.root;
  effects.after = effects_.make_timers();
  if (effects.ask_scheduler)
    effects.ask_scheduler = std::bind_front(&Supervisor::ask_scheduler, this);
  const auto route = [this](int node, const Frame& frame) {
    to_node(node, encode(Routed{node, frame}));
  };
  attempt_.emplace(std::move(next), busy_children_.count(), effects, route);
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

bool Supervisor::go_without(const std::vector<int>& nodes, const Diagnostic& fault) {
  for (const int node : nodes) roster_[AgentId{node}].fault = fault;
  const bool has_any = !roster_.those(&Roster::Agent::is_fit).empty();
  if (!restarts_.consider(plan()).next && !(first_.may_grow && has_any)) {
    for (const int node : nodes) roster_[AgentId{node}].fault.reset();
    return false;
  }
  for (const int node : nodes) roster_[AgentId{node}].state = Roster::State::gone;
  restarts_.note_loss();
  effects_.root.say(fault);
  return true;
}

void Supervisor::start(const StartedAgents& started) {
  first_.launch = started.launch;
  first_.launch.may_add_hosts = !idle_hosts_.empty();
  has_gpus_ = started.have_gpus;
  for (int node = 0; node < std::ssize(started.ports); ++node) {
    Roster::Agent& agent = roster_[AgentId{node}];
    agent.address = started.launch.nodes.at(node);
    agent.ports = started.ports[node];
    if (!agent.is_present()) effects_.on_gone(AgentId{node}, Removal::refused);
  }
  for (const auto& [child, link] : started.links) {
    roster_.hang_from_root(child);
    busy_children_.add(child);
  }
  phase_ = Phase::between_attempts;
  proceed();
}

void Supervisor::start_attempt(const Lineup& lineup) {
  Plan next = plan_of(lineup, roster_, first_);
  next.launch.attempt = restarts_.next_attempt();
  next.launch.universe_size = universe_size(options_, next);
  choose_shown_ranks(options_, next.ranks, next.launch);
  for (const AgentId agent : lineup.agents) roster_[agent].state = Roster::State::active;
  restarts_.attempt_began();
  busy_children_.begin_attempt(next.launch);
  prepare_attempt(std::move(next));
  phase_ = Phase::running;
  if (plan().launch.may_restart())
    after(Restarts::shortest_real_attempt,
          [this] { attempt_->has_lasted = phase_ == Phase::running; });
  effects_.on_attempt_start();
  effects_.root.broadcast(encode(plan().launch));
}

void Supervisor::from_child(AgentId child, const Frame& frame) {
  switch (frame.type) {
    case Routed::type: return to_node(decode<Routed>(frame).node, frame);
    case MessageType::learned_modules: return effects_.root.broadcast(frame);
    case Failure::type: take_failure(state(), frame); break;
    case RankEnded::type:
      state().from_tree(frame);
      return attempt_->spawns->first_worlds_rank_ended(decode<RankEnded>(frame).rank);
    case AgentLost::type: take_loss(child, decode<AgentLost>(frame)); break;
    case AgentSignalled::type: take_signal_to_agent(decode<AgentSignalled>(frame)); break;
    case AttemptDone::type: take_done(child, decode<AttemptDone>(frame)); break;
    case HealthReport::type:
      turnover_.take_report(decode<HealthReport>(frame));
      consider_change();
      break;
    default:
      if (!attempt_->store.receive(frame) && !attempt_->spawns->receive(frame))
        state().from_tree(frame);
      return;
  }
  proceed();
}

void Supervisor::orphan_called(AgentId agent) {
  turnover_.orphan_called(agent);
  proceed();
}

void Supervisor::agents_arrived(const std::vector<AgentId>& agents) {
  for (const AgentId agent : agents) {
    busy_children_.add(agent);
    if (restarts_.next_attempt() > 0) effects_.to_agent(agent, encode(plan().launch));
    turnover_.check_newcomer(agent, plan().launch);
  }
  consider_change();
  proceed();
}

void Supervisor::withdraw(AgentId agent, const std::string& why) {
  turnover_.mark_unfit(agent, why, Removal::withdrawn);
  consider_change();
  proceed();
}

void Supervisor::to_node(int node, const Frame& frame) const {
  check_node(plan().ranks, node);
  effects_.to_agent(plan().launch.agent_of(node), frame);
}

bool Supervisor::is_busy(int node) const {
  const AgentId agent = plan().launch.agent_of(node);
  return roster_[agent].is_present() && busy_children_.contains(roster_.top_of(agent));
}

std::string Supervisor::current_wait() const {
  if (!is_between_attempts()) return "";
  if (const std::optional<WaitReport> wait = turnover_.current_wait()) return wait->as_status();
  return attempt_->awaits_hosts ? "waiting for more hosts" : "about to restart";
}

void Supervisor::end(int status, const Diagnostic& message, int signal) {
  if (restarts_.is_planned() && !restarts_.is_ruled_out()) {
    final_status_ = status;
    final_reason_ = message.text;
  }
  restarts_.rule_out(state().ending() ? message.text : "");
  state().end(status, message, signal);
  if (is_between_attempts()) proceed();
}

void Supervisor::rule_out_restart(const std::string& reason) {
  restarts_.rule_out(reason);
  if (is_between_attempts()) proceed();
}

void Supervisor::take_failure(JobState& world, const Frame& frame) {
  const bool was_ending = state().ending();
  world.from_tree(frame);
  const auto failure = decode<Failure>(frame);
  const bool cannot_run =
      failure.status == exit_status::cannot_execute || failure.status == exit_status::not_found;
  // Other failures that come second may be the first one's doing.
  const bool counts = cannot_run || state().ending() != was_ending;
  if (counts && (!failure.allows_restart || is_between_attempts()))
    restarts_.rule_out(was_ending ? failure.text : "");
}

bool Supervisor::had_work(AgentId agent, std::optional<int> finished_attempt) const {
  return restarts_.next_attempt() > 0 && roster_[agent].state == Roster::State::active &&
         finished_attempt != plan().launch.attempt;
}

void Supervisor::take_loss(AgentId child, AgentLost lost) {
  const Roster::Agent& agent = roster_[lost.agent];
  if (!agent.is_present()) return;
  if (lost.agent == child && !busy_children_.contains(child))
    lost.finished_attempt = plan().launch.attempt;
  if (agent.parent != AgentId::root && effects_.is_cut_from_parent(lost.agent)) {
    lost.reason += fmt::format("; {} and {} both reach the launcher, but not each other",
                               roster_.name({agent.parent}), agent.host.name);
  }
  const Diagnostic message = describe_loss(agent.host, lost);
  const bool had_ranks = had_work(lost.agent, lost.finished_attempt);
  restarts_.note_loss();
  turnover_.lose(lost.agent, message);
  if (!had_ranks) return;
  restarts_.blame_host();
  state().agent_lost(message);
  if (plan().launch.is_elastic()) await_lost_ranks(lost);
}

void Supervisor::await_lost_ranks(const AgentLost& lost) {
  const std::string host = roster_.name({lost.agent});
  const auto time = time_for_lost_ranks_to_end(lost.how, options_.heartbeat_timeout);
  if (!time) return restarts_.rule_out(say_ranks_may_never_end(host));
  delay_restart(*time);
  const bool may_go_on =
      plan().may_grow || choose_lineup(plan(), roster_, options_).size() >= plan().launch.min_ranks;
  if (lost.how != LinkEnd::broken || restarts_.is_ruled_out() || !may_go_on) return;
  effects_.root.say(
      fmt::format("waiting {} for {} to notice and end its ranks (--heartbeat-timeout)",
                  format_duration(*time), host));
}

void Supervisor::take_signal_to_agent(const AgentSignalled& news) {
  const Roster::Agent& agent = roster_[news.agent];
  if (!agent.is_present()) return;
  const std::string text =
      fmt::format("the agent on {} received {}", agent.host.name, signal_name(news.signal));
  const bool is_spare = agent.state == Roster::State::spare;
  const bool had_ranks = had_work(news.agent, news.finished_attempt);
  turnover_.mark_unfit(news.agent, text, Removal::signalled);
  if (is_spare) return;
  if (had_ranks) restarts_.blame_host();
  delay_restart(time_for_other_signals);
  if (had_ranks || state().ending()) state().agent_signalled(news.signal, text);
}

void Supervisor::take_done(AgentId child, const AttemptDone& done) {
  for (const AgentId agent : done.stuck) {
    restarts_.blame_host();
    turnover_.mark_unfit(agent, "processes outlive SIGKILL on " + roster_.name({agent}),
                         Removal::refused);
  }
  busy_children_.finished(child);
}

void Supervisor::delay_restart(Duration time) {
  ++restart_delays_;
  job_timers_(time, [this] {
    if (--restart_delays_ == 0) proceed();
  });
}

void Supervisor::ask_scheduler(const RootEffects::OnEnding& on_answer) {
  effects_.root.ask_scheduler([this, on_answer](const std::optional<SchedulerEnding>& ending) {
    if (ending) restarts_.rule_out_silently();
    on_answer(ending);
  });
}

void Supervisor::proceed() {
  if (phase_ == Phase::running) return conclude_if_done();
  if (phase_ != Phase::between_attempts) return;
  // Its answer concerns the last attempt, which must be there to take it.
  effects_.when_scheduler_has_answered([this] {
    if (is_between_attempts()) prepare_next();
  });
}

void Supervisor::consider_change() {
  if (phase_ != Phase::running || std::exchange(attempt_->is_about_to_change, true)) return;
  after(time_for_other_changes, [this] {
    attempt_->is_about_to_change = false;
    restart_for_change();
  });
}

// Ranks that are ending by themselves are left to do so.
void Supervisor::restart_for_change() {
  if (phase_ != Phase::running || !plan().may_grow || restarts_.is_ruled_out() ||
      state().ending() || state().any_rank_ended())
    return;
  const Lineup lineup = choose_lineup(plan(), roster_, options_);
  const std::vector<AgentId>& leaving = lineup.dropped.empty() ? lineup.replaced : lineup.dropped;
  if (leaving.empty() && (lineup.added.empty() || turnover_.awaits_newcomers_check())) return;
  const std::string cause = leaving.empty() ? roster_.name(lineup.added) + " can join"
                                            : roster_[leaving.front()].fault.value().text;
  const int signal = options_.checkpoint_signal != 0 ? options_.checkpoint_signal : SIGTERM;
  restarts_.plan_restart();
  state().end(exit_status::signal_base + signal,
              fmt::format("{}; the ranks get {}, and {} to save their work (--grace)", cause,
                          signal_name(signal), format_duration(options_.grace)),
              signal);
}

void Supervisor::conclude_if_done() {
  if (effects_.has_late_agents()) return;
  if (effects_.has_links() && !(plan().launch.may_restart() && busy_children_.empty())) return;
  phase_ = Phase::concluding;
  for (JobState* spawned : spawned_states()) spawned->settle();
  state().settle();
  effects_.when_scheduler_has_answered([this] { conclude(); });
}

void Supervisor::conclude() {
  state().tell_of_kills();
  for (JobState* spawned : spawned_states()) spawned->tell_of_kills();
  state().tell_of_hidden_failures();
  for (const JobState* spawned : spawned_states()) spawned->tell_of_hidden_failures();
  effects_.on_attempt_end();
  Restarts::Ending ending{state().status(), state().reason(), {}, !attempt_->has_lasted};
  if (const std::optional<int> culprit = state().culprit())
    ending.blamed = plan().launch.agent_of(plan().ranks.node_of(*culprit));
  const Duration pause = restarts_.attempt_ended(std::move(ending));
  if (pause > 0s) delay_restart(pause);
  phase_ = Phase::between_attempts;
  prepare_next();
}

bool Supervisor::has_checked_hosts() {
  // At start-up the agents have just looked at their GPUs.
  const bool checks_gpus = has_gpus_ && first_.launch.is_elastic() && restarts_.next_attempt() > 0;
  if (!options_.membership.health_check && !checks_gpus) return true;
  return turnover_.has_checked_all(first_.launch, restarts_.next_attempt());
}

void Supervisor::prepare_next() {
  const bool is_checking = turnover_.is_checking(restarts_.next_attempt());
  if (is_checking && !restarts_.is_ruled_out()) return;
  Restarts::Verdict verdict = restarts_.consider(plan());
  const bool has_checks = options_.membership.health_check || has_gpus_;
  const bool may_get_hosts = verdict.lacks_hosts && first_.may_grow;
  if (!verdict.next && !may_get_hosts && !(verdict.lacks_excuse && has_checks))
    return finish(verdict.status, verdict.text);

  state().tell_of_hidden_culprit();
  turnover_.dismiss_unfit();
  if (restart_delays_ > 0 || !roster_.orphans().empty() || !busy_children_.empty()) return;
  if (!has_checked_hosts()) return;
  if (may_get_hosts) return await_hosts(verdict);
  if (!verdict.next) return finish(verdict.status, verdict.text);
  if (const std::optional<AgentId> suspect = restarts_.suspect(plan())) {
    turnover_.mark_unfit(
        *suspect,
        fmt::format("{} was blamed twice running: {}", roster_.name({*suspect}), state().reason()),
        Removal::refused);
    return prepare_next();
  }
  if (!verdict.text.empty()) effects_.root.say(verdict.text);
  start_attempt(*verdict.next);
}

void Supervisor::await_hosts(const Restarts::Verdict& verdict) {
  if (std::exchange(attempt_->awaits_hosts, true)) return;
  const NamedLimit limit = options_.time_to_wait_for_hosts();
  const std::string time =
      fmt::format(" up to {} ({})", format_duration(limit.time), limit.setting);
  effects_.root.say(
      {fmt::format("{}; waiting{} for more hosts", verdict.text, limit.time > 0s ? time : ""),
       Cause::still_waiting});
  if (limit.time == 0s) return;
  after(limit.time, [this, limit] {
    const WaitReport wait{.awaited = "more hosts", .waited = limit.time, .setting = limit.setting};
    if (is_between_attempts()) finish(exit_status::own_failure, wait.as_failure());
  });
}

void Supervisor::finish(int status, const std::string& text) {
  phase_ = Phase::over;
  restarts_.rule_out_silently();
  if (status != 0 && !state().ending()) {
    state().end(status, text);  // no attempt has run, and the job's outcome needs a reason
  } else if (!text.empty()) {
    effects_.root.say(text);
  }
  if (status != 0 && !final_status_) final_status_ = status;
  if (restarts_.is_planned() && !final_reason_ && !text.empty()) final_reason_ = text;
  effects_.on_job_end();
}

}  // namespace xrun
