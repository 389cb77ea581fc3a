#include "launcher/membership/restarts.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr Duration first_restart_pause = 100ms;
constexpr Duration longest_restart_pause = 10s;

}  // namespace

// An agent that has lost its link gives its ranks a short grace period.
std::optional<Duration> time_for_lost_ranks_to_end(LinkEnd how, Duration heartbeat_timeout) {
  constexpr Duration time_to_kill = 1s;
  constexpr Duration lag_in_counting = 3s;  // the two ends' heartbeats are not in step
  const Duration once_it_knows = grace_when_orphaned + time_to_kill;
  if (how == LinkEnd::closed) return once_it_knows;
  if (how == LinkEnd::silent) return lag_in_counting + once_it_knows;
  if (heartbeat_timeout == 0s) return std::nullopt;
  return heartbeat_timeout + lag_in_counting + once_it_knows;
}

std::string say_ranks_may_never_end(const std::string& host) {
  return fmt::format("with --heartbeat-timeout 0, the ranks on {} may never end", host);
}

std::string describe_changes(const Lineup& lineup, const Roster& roster) {
  std::vector<std::string> parts;
  if (!lineup.replaced.empty()) {
    parts.push_back(fmt::format("with {} in place of {}", roster.name(lineup.replacements),
                                roster.name(lineup.replaced)));
  }
  if (!lineup.added.empty()) parts.push_back("with " + roster.name(lineup.added));
  if (!lineup.dropped.empty()) parts.push_back("without " + roster.name(lineup.dropped));
  std::string text = join(parts, " and ");
  if (lineup.added.empty() && lineup.dropped.empty()) return text;
  return fmt::format("{}, on {}", text, count_of(lineup.size(), "rank"));
}

void Restarts::rule_out(const std::string& reason) {
  if (!ruled_out_) ruled_out_ = reason;
}

bool Restarts::is_counted() const { return attempts_ > 0 && !is_planned_ && !is_hosts_fault_; }

Duration Restarts::attempt_ended(Ending ending) {
  if (!is_counted()) ending.blamed.reset();
  is_blamed_again_ = ending.blamed && ending.blamed == ending_.blamed;
  failures_at_once_ = ending.was_at_once && is_counted() ? failures_at_once_ + 1 : 0;
  ending_ = std::move(ending);
  if (failures_at_once_ < 2) return 0s;
  return std::min(first_restart_pause * (1 << std::min(failures_at_once_ - 2, 10)),
                  longest_restart_pause);
}

void Restarts::attempt_began() {
  if (is_counted()) ++counted_;
  ++attempts_;
  is_blamed_again_ = is_hosts_fault_ = is_planned_ = host_has_failed_ = false;
}

std::optional<AgentId> Restarts::suspect(const Plan& last) const {
  if (!is_blamed_again_ || !is_counted() || !roster_[ending_.blamed.value()].is_fit())
    return std::nullopt;
  const Lineup without = choose_lineup(last, roster_, options_, ending_.blamed);
  const bool is_replaced = std::ranges::count(without.replaced, ending_.blamed) > 0;
  // Only a job that grows would ever get the host back.
  const bool can_do_without =
      without.size() >= last.launch.min_ranks && (is_replaced || last.may_grow);
  return can_do_without && last.launch.is_elastic() ? ending_.blamed : std::nullopt;
}

std::vector<AgentId> Restarts::unfit_agents(const Plan& last) const {
  std::vector<AgentId> unfit;
  for (int node = 0; node < last.ranks.nodes(); ++node) {
    const AgentId agent = last.launch.agent_of(node);
    if (!roster_[agent].is_fit()) unfit.push_back(agent);
  }
  return unfit;
}

// Whatever the hosts that are left.
std::optional<Restarts::Verdict> Restarts::refusal(const Plan& last) const {
  const Launch& launch = last.launch;
  const int status = ending_.status;
  const bool is_first = attempts_ == 0;
  if (!is_first && status == 0) return Verdict{};
  const bool may_be_excused = launch.is_elastic() && !ruled_out_;
  if (!is_first && launch.max_restarts == 0 && (is_counted() || !launch.is_elastic()))
    return Verdict{.status = status, .lacks_excuse = may_be_excused};
  if (ruled_out_) {
    return Verdict{.text = ruled_out_->empty() ? "" : "not restarting: " + *ruled_out_,
                   .status = status};
  }
  if (const std::vector<AgentId> unfit = unfit_agents(last);
      !unfit.empty() && !launch.is_elastic()) {
    const std::string& fault = roster_[unfit.front()].fault.value().text;
    return Verdict{
        .text = fmt::format("{}{}; only --min-np or --spare-nodes goes on without a host",
                            is_first ? "" : "not restarting: ", fault),
        .status = is_first || host_has_failed_ ? exit_status::own_failure : status};
  }
  if (!is_counted() || counted_ < launch.max_restarts) return std::nullopt;
  return Verdict{
      .text = fmt::format("giving up after {} (--max-restarts)", count_of(counted_, "restart")),
      .status = status,
      .lacks_excuse = may_be_excused};
}

Restarts::Verdict Restarts::consider(const Plan& last) const {
  if (std::optional<Verdict> verdict = refusal(last)) return std::move(*verdict);
  Lineup lineup = choose_lineup(last, roster_, options_);
  if (lineup.size() < last.launch.min_ranks) {
    const bool is_spares_fault =
        options_.min_ranks == 0 && !last.may_grow && options_.membership.spare_nodes > 0;
    if (is_spares_fault)
      return give_up_on_hosts(last, lineup, "no spare is left that could take over");
    return give_up_on_hosts(
        last, lineup,
        fmt::format("that leaves {}, and {} {}", count_of(lineup.size(), "rank"),
                    options_.min_ranks > 0 ? "--min-np is" : "the job needs",
                    last.launch.min_ranks));
  }
  for (size_t i = 0; i < lineup.program_sizes.size(); ++i) {
    if (lineup.program_sizes[i] > 0) continue;
    return give_up_on_hosts(last, lineup,
                            "that leaves no rank of " + quote(last.launch.programs[i].argv.at(0)));
  }
  return go_on(last, std::move(lineup));
}

Restarts::Verdict Restarts::give_up_on_hosts(const Plan& last, const Lineup& lineup,
                                             const std::string& why) const {
  // A scheduler that ends the job signals every agent, which is no failure of xrun's.
  const bool cancelled = attempts_ > 0 && lineup.size() == 0 && !host_has_failed_ && !is_planned_ &&
                         ending_.status > exit_status::signal_base;
  const std::vector<AgentId> gone = lineup.dropped.empty() ? unfit_agents(last) : lineup.dropped;
  return {.text = fmt::format("cannot go on without {}: {}", roster_.name(gone), why),
          .status = cancelled ? ending_.status : exit_status::own_failure,
          .lacks_hosts = true};
}

Restarts::Verdict Restarts::go_on(const Plan& last, Lineup lineup) const {
  const std::string changes = describe_changes(lineup, roster_);
  if (attempts_ == 0 && changes.empty()) return {std::move(lineup)};
  std::string text = attempts_ == 0 ? "starting" : "restart";
  if (is_counted()) text += fmt::format(" {} of {}", counted_ + 1, last.launch.max_restarts);
  if (!changes.empty()) text += " " + changes;
  if (!lineup.dropped.empty() && options_.min_ranks > 0) text += " (--min-np)";
  const std::vector<AgentId> unfit = unfit_agents(last);
  if (!unfit.empty()) {
    text += ": " + roster_[unfit.front()].fault.value().text;
  } else if (attempts_ > 0 && !is_planned_) {
    text += ": " + ending_.reason;
  }
  return {std::move(lineup), std::move(text)};
}

}  // namespace xrun
