#pragma once

#include "rendezvous/protocol/job_messages.hpp"
#include "rendezvous/protocol/wireup_messages.hpp"

namespace xrun {

// The agent's own variables, with those of the launcher on top.
Environment with_forwarded(Environment agent, const Environment& forwarded);

class Scheduler;

// Later layers win: the agent's own variables, the launcher's, those of -x, and last those that
// describe the rank. With --srun-args, the launcher's that went through srun are left out. The
// arguments must outlive it.
class RankEnvironment {
 public:
  RankEnvironment(const Environment& agent, const Launch& launch, const RankMap& map,
                  const Assignment& node, const std::string& job_id,
                  const std::string& agent_socket);

  Environment of(int rank) const { return of(rank, map_.local_rank(rank)); }
  // The slot decides its GPUs.
  Environment of(int rank, int slot) const;

 private:
  const Launch& launch_;
  const RankMap& map_;
  const Assignment& node_;
  const Scheduler& scheduler_;
  Environment shared_;
};

}  // namespace xrun
