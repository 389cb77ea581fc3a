#pragma once

#include "common/error.hpp"
#include "common/gpu/node_gpus.hpp"
#include "launcher/plan/plan.hpp"

namespace xrun {

struct GpuFinding {
  NodeGpus found;                // by the node's agent
  std::optional<int> job_holds;  // by the scheduler's account
  bool is_left_out = false;      // of the job, which starts without it
};

// Those nodes have too few GPUs for the job.
class GpuShortage : public Error {
 public:
  GpuShortage(const Error& error, std::vector<int> nodes)
      : Error(error), nodes_(std::move(nodes)) {}
  const std::vector<int>& nodes() const { return nodes_; }

 private:
  std::vector<int> nodes_;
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
