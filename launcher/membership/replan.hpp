// Which of the roster's agents get the next attempt's ranks.
#pragma once

#include "launcher/membership/roster.hpp"

namespace xrun {

// Who has which ranks, and how that differs from the last attempt.
struct Lineup {
  std::vector<AgentId> agents;  // by node
  std::vector<int> node_of_rank;
  std::vector<int> program_sizes;

  std::vector<AgentId> replaced;
  std::vector<AgentId> replacements;  // one for each of those
  std::vector<AgentId> dropped;
  std::vector<AgentId> added;

  int size() const { return static_cast<int>(node_of_rank.size()); }
};

// A spare takes over the rank numbers of an agent that is unfit, or is `suspect`. Without one, the
// others keep their order and close ranks. A job that may grow then takes all the ranks that fit.
// The result may be too small for the job.
Lineup choose_lineup(const Plan& last, const Roster& roster, const Options& options,
                     std::optional<AgentId> suspect = std::nullopt);

// `first` is the job's first plan, with the launch that start-up has completed.
Plan plan_of(const Lineup& lineup, const Roster& roster, const Plan& first);

}  // namespace xrun
