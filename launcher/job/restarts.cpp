#include "launcher/job/restarts.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

// The others keep their hosts, programs and order, and close ranks. Not all nodes may be gone.
Plan without_nodes(const Plan& last, const std::vector<int>& gone) {
  Plan next = last;
  Launch& launch = next.launch;
  const auto keep_only = [](auto& items, const std::vector<int>& places) {
    if (items.empty()) return;
    const auto all = std::exchange(items, {});
    for (const int place : places) items.push_back(all[place]);
  };

  std::vector<int> nodes;
  std::vector<int> new_number(last.ranks.nodes(), -1);
  launch.agents.clear();
  for (int node = 0; node < last.ranks.nodes(); ++node) {
    if (std::ranges::binary_search(gone, node)) continue;
    new_number[node] = static_cast<int>(nodes.size());
    nodes.push_back(node);
    launch.agents.push_back(last.launch.agent_of(node));
  }
  keep_only(next.nodes, nodes);
  keep_only(next.routes, nodes);
  keep_only(next.is_here, nodes);
  keep_only(launch.nodes, nodes);

  std::vector<int> ranks;
  std::vector<int> node_of_rank;
  for (int rank = 0; rank < last.ranks.size(); ++rank) {
    const int node = new_number[last.ranks.node_of(rank)];
    if (node < 0) {
      --launch.programs[program_of(last.launch.programs, rank)].ranks;
    } else {
      ranks.push_back(rank);
      node_of_rank.push_back(node);
    }
  }
  keep_only(launch.frameworks.tensorflow_ports, ranks);
  next.ranks = RankMap(std::move(node_of_rank));
  launch.rank_map = next.ranks.blocks();
  if (launch.input_rank >= next.ranks.size()) launch.input_rank.reset();
  return next;
}

int agent_of_rank_0(const Plan& plan) { return plan.launch.agent_of(plan.ranks.node_of(0)); }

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

void Restarts::rule_out(const std::string& reason) {
  if (!ruled_out_) ruled_out_ = reason;
}

void Restarts::agent_lost(int agent, const std::string& description, bool had_work) {
  lost_an_agent_ = lost_in_this_attempt_ = true;
  agent_unfit(agent, description, had_work);
}

void Restarts::agent_unfit(int agent, const std::string& description, bool had_work) {
  if (unfit_.try_emplace(agent, description).second && !had_work) ++lost_while_idle_;
}

bool Restarts::would_restart(const Plan& last, int status) const {
  return Restarts(*this).decide(last, status, "").next.has_value();
}

void Restarts::agent_done(int agent, AttemptDone done) {
  if (!done.obstacle.empty()) unfit_.try_emplace(agent, std::move(done.obstacle));
  spare_ports_[agent] = std::move(done.spare_ports);
}

Restarts::Verdict Restarts::decide(const Plan& last, int status, const std::string& reason) {
  const Launch& launch = last.launch;
  const bool is_hosts_fault = unfit_.size() > lost_while_idle_;
  const bool shrinks = launch.min_ranks > 0 && !unfit_.empty() &&
                       (is_hosts_fault || restarts_ < launch.max_restarts);
  if (status == 0 || (!shrinks && launch.max_restarts == 0)) return {.status = status};
  if (ruled_out_) {
    return {.text = ruled_out_->empty() ? "" : "not restarting: " + *ruled_out_, .status = status};
  }
  if (shrinks && !is_hosts_fault) ++restarts_;
  if (shrinks) return go_on_without_unfit(last, status);
  if (!unfit_.empty() && launch.min_ranks == 0) {
    return {.text = fmt::format("not restarting: {}; only --min-np goes on without a host",
                                unfit_.begin()->second),
            .status = lost_in_this_attempt_ ? exit_status::own_failure : status};
  }
  if (restarts_ == launch.max_restarts) {
    return {
        .text = fmt::format("giving up after {} (--max-restarts)", count_of(restarts_, "restart")),
        .status = status};
  }
  Plan next = last;
  ++next.launch.attempt;
  return {std::move(next),
          fmt::format("restart {} of {}: {}", ++restarts_, launch.max_restarts, reason)};
}

Restarts::Verdict Restarts::go_on_without_unfit(const Plan& last, int status) {
  std::vector<int> gone;
  int ranks_left = last.ranks.size();
  for (int node = 0; node < last.ranks.nodes(); ++node) {
    if (!unfit_.contains(last.launch.agent_of(node))) continue;
    gone.push_back(node);
    ranks_left -= last.ranks.local_size(node);
  }
  const std::string hosts = last.name_nodes(gone);
  const std::string cause = unfit_.begin()->second;
  // A scheduler that ends the job signals every agent, which is no failure of xrun's.
  const bool cancelled = ranks_left == 0 && !lost_in_this_attempt_;
  const auto give_up = [&](const std::string& why) {
    return Verdict{.text = fmt::format("cannot go on without {}: {}", hosts, why),
                   .status = cancelled ? status : exit_status::own_failure};
  };
  if (ranks_left < last.launch.min_ranks) {
    return give_up(fmt::format("that leaves {}, and --min-np is {}", count_of(ranks_left, "rank"),
                               last.launch.min_ranks));
  }
  Plan next = without_nodes(last, gone);
  for (const Program& program : next.launch.programs) {
    if (program.ranks == 0) return give_up("that leaves no rank of " + quote(program.argv.at(0)));
  }
  if (agent_of_rank_0(next) != agent_of_rank_0(last)) {
    const std::vector<int>& ports = spare_ports_[agent_of_rank_0(next)];
    next.launch.master_port = ports.empty() ? 0 : ports.front();
    next.launch.frameworks.jax_port = ports.empty() ? 0 : ports.back();
  }
  ++next.launch.attempt;
  unfit_.clear();
  lost_while_idle_ = 0;
  lost_in_this_attempt_ = false;
  return {std::move(next), fmt::format("restart without {}, on {} (--min-np): {}", hosts,
                                       count_of(ranks_left, "rank"), cause)};
}

}  // namespace xrun
