#include "launcher/membership/turnover.hpp"

#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr Duration warn_of_agents_after = 10s;

}  // namespace

Turnover::Turnover(const Options& options, bool is_elastic, Roster& roster, Restarts& restarts,
                   Effects effects)
    : options_(options),
      is_elastic_(is_elastic),
      roster_(roster),
      restarts_(restarts),
      effects_(std::move(effects)) {}

void Turnover::mark_unfit(AgentId id, const Diagnostic& fault, Removal why) {
  Roster::Agent& agent = roster_[id];
  if (!agent.is_fit()) return;
  agent.fault = fault;
  leaving_[id] = why;
  awaited_reports_.erase(id);
  if (agent.state != Roster::State::spare) return;
  if (!restarts_.is_ruled_out()) {
    effects_.root.say(
        {fmt::format("going on without the spare {}: {}", agent.host.name, fault.text),
         fault.cause});
  }
  remove(id);
}

void Turnover::lose(AgentId id, const Diagnostic& fault) {
  mark_unfit(id, fault, Removal::lost);
  if (roster_[id].is_present()) remove(id);
}

void Turnover::dismiss_unfit() {
  while (!leaving_.empty()) remove(leaving_.begin()->first);
}

void Turnover::remove(AgentId id) {
  const Removal why = leaving_.extract(id).mapped();
  effects_.to_agent(id, encode(Dismissal{id}));
  const std::vector<AgentId> orphans = roster_.remove(id);
  effects_.on_gone(id, why);
  for (const AgentId orphan : orphans) orphan_called(orphan);
  await_orphans(still_orphaned(orphans));
}

// An agent whose parent is still in the roster must wait: one of the two is about to be lost.
void Turnover::orphan_called(AgentId id) {
  if (!roster_[id].is_present()) return effects_.on_gone(id, Removal::withdrawn);
  if (!roster_.orphans().contains(id) || !effects_.adopt(id)) return;
  roster_.hang_from_root(id);
  query_may_have_missed_ = true;
}

std::vector<AgentId> Turnover::still_orphaned(std::vector<AgentId> some) const {
  std::erase_if(some, [this](AgentId id) { return !roster_.orphans().contains(id); });
  return some;
}

// By the deadline, one that is cut off from all others has ended its ranks.
void Turnover::await_orphans(const std::vector<AgentId>& orphans) {
  if (orphans.empty() || !is_elastic_) return;
  const auto time = time_for_lost_ranks_to_end(LinkEnd::broken, options_.heartbeat_timeout);
  const Duration limit = time.value_or(std::max(options_.start_timeout, warn_of_agents_after));
  effects_.root.after(warn_of_agents_after, [=, this] {
    if (!still_orphaned(orphans).empty() && !restarts_.is_ruled_out())
      effects_.root.say({wait_for_orphans().as_warning(), Cause::still_waiting});
  });
  effects_.root.after(limit, [=, this] {
    for (const AgentId id : still_orphaned(orphans)) {
      const Roster::Agent& agent = roster_[id];
      if (!time && agent.state == Roster::State::active)
        restarts_.rule_out(say_ranks_may_never_end(agent.host.name));
      const std::string reason = fmt::format("it has not called in the {} since {} was gone",
                                             format_duration(limit), roster_.name({agent.parent}));
      restarts_.note_loss();
      lose(id, describe_loss(agent.host, {id, reason, LinkEnd::broken}));
    }
    effects_.on_progress();
  });
}

WaitReport Turnover::wait_for_orphans() const {
  return {roster_.name({roster_.orphans().begin(), roster_.orphans().end()}),
          WaitReport::Until::it_does, "call the launcher", "the agent above in the tree is gone"};
}

WaitReport Turnover::wait_for_checks() const {
  return {roster_.name({awaited_reports_.begin(), awaited_reports_.end()}),
          WaitReport::Until::it_does,
          options_.membership.health_check ? "finish --health-check" : "check the GPUs"};
}

std::optional<WaitReport> Turnover::current_wait() const {
  if (!roster_.orphans().empty()) return wait_for_orphans();
  return awaited_reports_.empty() ? std::nullopt : std::optional(wait_for_checks());
}

Frame Turnover::health_query(Launch launch, int attempt) const {
  launch.attempt = attempt;
  launch.rank_map.clear();
  launch.nodes.clear();
  launch.agents.clear();
  return encode(HealthQuery{options_.membership.health_check.value_or(""), std::move(launch)});
}

std::vector<AgentId> Turnover::unchecked(int attempt) const {
  return roster_.those(
      [=](const Roster::Agent& agent) { return agent.is_fit() && agent.checked_for < attempt; });
}

bool Turnover::has_checked_all(const Launch& launch, int attempt) {
  const bool is_new = std::exchange(round_, attempt) != attempt;
  if (!std::exchange(query_may_have_missed_, false) && !is_new) return awaited_reports_.empty();
  const std::vector<AgentId> awaited = unchecked(round_);
  awaited_reports_ = {awaited.begin(), awaited.end()};
  if (awaited.empty()) return true;
  effects_.root.broadcast(health_query(launch, attempt));
  if (!is_new) return false;
  faults_told_ = 0;
  effects_.root.after(warn_of_agents_after, [this, round = round_] {
    if (round == round_ && !awaited_reports_.empty())
      effects_.root.say({wait_for_checks().as_warning(), Cause::still_waiting});
  });
  return false;
}

void Turnover::check_newcomer(AgentId id, const Launch& current) {
  query_may_have_missed_ = true;
  if (options_.membership.health_check && round_ <= current.attempt)
    effects_.to_agent(id, health_query(current, current.attempt));
}

bool Turnover::awaits_newcomers_check() const {
  return options_.membership.health_check && !unchecked(0).empty();
}

void Turnover::take_report(const HealthReport& report) {
  Roster::Agent& agent = roster_[report.agent];
  if (!agent.is_fit()) return;
  if (report.fault.empty()) {
    agent.checked_for = std::max(agent.checked_for, report.attempt);
    if (report.attempt == round_) awaited_reports_.erase(report.agent);
    return;
  }
  const Diagnostic fault(fmt::format("on {}, {}", agent.host.name, report.fault), report.cause);
  if (agent.state == Roster::State::active) {
    restarts_.note_failed_check();
    if (is_elastic_ && faults_told_++ < most_listed) effects_.root.say(fault);
  }
  mark_unfit(report.agent, fault, Removal::refused);
}

}  // namespace xrun
