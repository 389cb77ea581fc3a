// Which hosts get ranks when torchrun's flags say how many.
#pragma once

#include "launcher/plan/plan.hpp"
#include "rendezvous/protocol/join_messages.hpp"

namespace xrun {

// Only this host, under the name that its scheduler has for it.
Allocation this_host_alone(const Environment& environment);

// Applies --nnodes and --nproc-per-node. Throws if there are too few hosts.
void fit_to_torchrun(Allocation& allocation, const TorchrunOptions& torchrun, int spares);

// For a job with one xrun on each node: this node's part, and then the whole job. `members` are in
// the order of their nodes, and begin with this xrun.
Plan plan_own_node(Options options, const Environment& environment);
JoinRequest describe_own_node(const Plan& own, const Options& options);
// For an xrun on a host where others may be too. MPI takes nodes of one name for one node.
std::string unique_node_name(const std::string& host, const std::set<std::string>& used);

Plan plan_for_members(Plan own, const Options& options, const std::vector<JoinRequest>& members);

// For a dry run: the smallest job, if all other nodes turn out like this one.
Plan foresee_members(const Plan& own, const Options& options);

}  // namespace xrun
