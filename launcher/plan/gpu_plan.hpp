#pragma once

#include "common/error.hpp"
#include "common/gpu/node_gpus.hpp"
#include "launcher/plan/plan.hpp"

namespace xrun {

struct GpuFinding {
  NodeGpus found;                // by the node's agent
  std::optional<int> job_holds;  // by the scheduler's account
};

struct GpuPlan {
  std::vector<NodeGpus> nodes;
  std::vector<Diagnostic> notices;
};

// Decides which GPUs each node's ranks get. Throws rather than take GPUs that may be somebody
// else's.
GpuPlan plan_gpus(std::vector<GpuFinding> findings, const Plan& plan, const Options& options,
                  const Environment& environment);

}  // namespace xrun
