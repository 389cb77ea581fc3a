#pragma once

#include "agent/frontends/mpi/world.hpp"

namespace xrun {

// A world of MPICH's ranks, which the agent answers by itself.
class Pmi1World : public MpiWorld {
 public:
  Pmi1World(MpiNode& node, int number);

 private:
  void serve(int rank, std::string_view received) override;
  void on_all(const std::set<int>& nodes_apart) override;
  void on_fence_done(Entries entries) override;
  void on_over() override;
  bool has_finalized(int rank) const override;
  void leave_barrier(Entries entries);
  void step(int rank, const std::function<void(Pmi1Session&)>& action);

  std::string store_name_;
  FencedStore store_;
  FinalizeBarrier finalize_barrier_;
  std::map<int, Pmi1Session> sessions_;
};

}  // namespace xrun
