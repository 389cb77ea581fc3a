#include "launcher/plan/container_remarks.hpp"

#include <utility>

namespace xrun {

std::vector<CleaningWarning> remark_on_containers(const Plan& plan) {
  if (plan.ranks.size() == 1) return {};
  const Launch& launch = plan.launch;
  std::vector<ContainerCommand> containers;
  for (const Program& program : launch.programs) {
    ProcessSpec rank{.argv = program.argv,
                     .environment = program.own_variables,
                     .directory = program.directory.empty() ? launch.directory : program.directory};
    rank.environment.insert(launch.forced.begin(), launch.forced.end());
    rank.environment.insert(launch.forwarded.begin(), launch.forwarded.end());
    for (ContainerCommand& found : find_container_commands(rank))
      containers.push_back(std::move(found));
  }
  return warn_of_cleaning(containers);
}

}  // namespace xrun
