#include "agent/spare_preloading.hpp"

#include "agent/binding/rank_binding.hpp"
#include "agent/frontends/frameworks/rank_hooks.hpp"
#include "agent/frontends/frameworks/torchrun_habits.hpp"
#include "agent/frontends/frameworks/variables.hpp"
#include "agent/frontends/mpi/mpi_variables.hpp"
#include "agent/rank_environment.hpp"

namespace xrun {
namespace {

// As LocalWorld plans them, but with no socket to name.
std::vector<RankPlan> plan_last_node(const EventLoop& loop, const Environment& environment,
                                     const std::string& job_id, Assignment assignment,
                                     const Launch& launch) {
  const RankMap map = RankMap::from_blocks(launch.rank_map);
  const int node = assignment.node = map.nodes() - 1;
  const RankEnvironment environments(environment, launch, map, assignment, job_id, "");
  FrameworkVariables frameworks({loop, launch, map, node, job_id, [](const Frame&) {}});
  std::vector<RankPlan> plans;
  for (const int rank : map.ranks_on(node)) {
    const Program& program = launch.programs[program_of(launch.programs, rank)];
    ProcessSpec process{program.argv, environments.of(rank), launch.directory};
    apply_own_settings(program, process);
    follow_torchrun(launch, map, rank, process);
    if (launch.serves_mpi) describe_to_mpi(map, rank, "", 0, process.environment);
    frameworks.describe(rank, process.environment);
    plans.push_back({rank, std::move(process)});
  }
  add_hooks(launch, plans);
  finish_binding(launch, launch.nodes[node], assignment.gpus, plans);
  return plans;
}

}  // namespace

void preload_as_spare(Preloader& preloader, const EventLoop& loop, const Environment& environment,
                      const Ticket& ticket, Assignment assignment, Launch launch) {
  launch.frameworks.torchrun.log_folder.clear();  // or it would be made
  preloader.stand_by(launch, std::bind_front(plan_last_node, loop, environment, ticket.job_id,
                                             std::move(assignment), launch));
}

}  // namespace xrun
