#pragma once

#include "agent/frontends/mpi/pmi2.hpp"
#include "agent/frontends/mpi/world.hpp"

namespace xrun {

// A world of ranks that speak PMI-1, as MPICH's do, or PMI-2. The agent answers them by itself.
class PmiWorld : public MpiWorld {
 public:
  PmiWorld(MpiNode& node, int number);

  void take_reply(const MpiReply& reply) override;

 private:
  void serve(const Caller& caller, std::string_view received) override;
  void on_all(const std::set<int>& nodes_apart) override;
  void on_fence_done(Entries entries) override;
  void on_over() override;
  bool has_finalized(int rank) const override;
  void leave_barrier(Entries entries);
  void step(int rank, const std::function<void(PmiSession&)>& action);
  void part_with(int rank);
  void end_hopeless_waits();

  std::string store_name_;
  FencedStore store_;
  FinalizeBarrier finalize_barrier_;
  NodeAttributes attributes_;
  std::map<int, std::unique_ptr<PmiSession>> sessions_;
};

}  // namespace xrun
