#include "launcher/membership/replan.hpp"

#include <algorithm>

namespace xrun {
namespace {

// The spares that could have ranks, oldest first.
class Bench {
 public:
  explicit Bench(const Roster& roster)
      : roster_(roster), spares_(roster.those(&Roster::Agent::is_fit_spare)) {}

  int size() const { return static_cast<int>(spares_.size()); }

  std::optional<AgentId> take(int ranks) {
    // An agent without ranks passes on no fences, so none below it may have any.
    const auto found = std::ranges::find_if(spares_, [&](AgentId id) {
      const AgentId parent = roster_[id].parent;
      const bool is_below_spare =
          parent != AgentId::root && !taken_.contains(parent) && roster_[parent].is_fit_spare();
      return roster_[id].capacity >= ranks && !is_below_spare;
    });
    if (found == spares_.end()) return std::nullopt;
    const AgentId id = *taken_.insert(*found).first;
    spares_.erase(found);
    return id;
  }

 private:
  const Roster& roster_;
  std::vector<AgentId> spares_;
  std::set<AgentId> taken_;
};

void grow(Lineup& lineup, Bench& bench, const Roster& roster, const Options& options, int least) {
  const bool is_in_blocks = std::ranges::is_sorted(lineup.node_of_rank);
  std::vector<int> sizes(lineup.agents.size());
  for (const int node : lineup.node_of_rank) ++sizes[node];
  const int most = options.membership.most_ranks();
  const auto fill = [&](int node, int has) {
    const int more = std::min(roster[lineup.agents[node]].capacity - has, most - lineup.size());
    lineup.node_of_rank.insert(lineup.node_of_rank.end(), more, node);
  };
  for (int node = 0; node < std::ssize(sizes); ++node) fill(node, sizes[node]);
  while (lineup.size() < most && std::ssize(lineup.agents) < options.most_nodes() &&
         (bench.size() > options.membership.spare_nodes || lineup.size() < least)) {
    const std::optional<AgentId> spare = bench.take(1);
    if (!spare) break;
    lineup.added.push_back(lineup.agents.emplace_back(*spare));
    fill(static_cast<int>(lineup.agents.size()) - 1, 0);
  }
  if (is_in_blocks) std::ranges::sort(lineup.node_of_rank);
  lineup.program_sizes = {lineup.size()};
}

}  // namespace

Lineup choose_lineup(const Plan& last, const Roster& roster, const Options& options,
                     std::optional<AgentId> suspect) {
  Bench bench(roster);
  Lineup lineup;
  std::vector<int> new_number(last.ranks.nodes(), -1);
  for (int node = 0; node < last.ranks.nodes(); ++node) {
    const AgentId old = last.launch.agent_of(node);
    const bool stays = roster[old].is_fit() && old != suspect;
    const std::optional<AgentId> next = stays ? old : bench.take(last.ranks.local_size(node));
    if (!stays) (next ? lineup.replaced : lineup.dropped).push_back(old);
    if (!next) continue;
    if (!stays) lineup.replacements.push_back(*next);
    new_number[node] = static_cast<int>(lineup.agents.size());
    lineup.agents.push_back(*next);
  }
  const std::vector<Program>& programs = last.launch.programs;
  lineup.program_sizes.resize(programs.size());
  for (int rank = 0; rank < last.ranks.size(); ++rank) {
    const int node = new_number[last.ranks.node_of(rank)];
    if (node < 0) continue;
    lineup.node_of_rank.push_back(node);
    ++lineup.program_sizes[program_of(programs, rank)];
  }
  if (last.may_grow) grow(lineup, bench, roster, options, last.launch.min_ranks);
  return lineup;
}

Plan plan_of(const Lineup& lineup, const Roster& roster, const Plan& first) {
  Plan plan{.scheduler = first.scheduler,
            .allocation = first.allocation,
            .ranks = RankMap(lineup.node_of_rank),
            .may_grow = first.may_grow,
            .remote_shell = first.remote_shell,
            .agent_path = first.agent_path,
            .launch = first.launch};
  Launch& launch = plan.launch;
  launch.nodes.clear();
  for (const AgentId id : lineup.agents) {
    const Roster::Agent& agent = roster[id];
    plan.nodes.push_back(agent.host);
    plan.routes.push_back(agent.route);
    plan.is_here.push_back(agent.is_here);
    if (agent.command) plan.commands.push_back(*agent.command);
    launch.nodes.push_back(agent.address);
  }
  if (launch.is_elastic()) launch.agents = lineup.agents;
  launch.rank_map = plan.ranks.blocks();
  for (size_t i = 0; i < launch.programs.size(); ++i)
    launch.programs[i].ranks = lineup.program_sizes[i];
  if (launch.input_rank >= plan.ranks.size()) launch.input_rank.reset();
  choose_ports(
      plan.ranks, [&](int node) -> const NodePorts& { return roster[lineup.agents[node]].ports; },
      launch);
  return plan;
}

}  // namespace xrun
