#pragma once

#include "agent/frontends/mpi/world.hpp"

namespace xrun {

// A subprocess inherits its rank's variables, so its MPI_Init waits for all the other ranks to
// start a program too. This watches one such call, and is dropped when its world has formed.
class SubprocessWatch {
 public:
  // `earlier` is a world that the rank has not left, if there is one. Both must outlive this.
  SubprocessWatch(MpiNode& node, int rank, const MpiWorld& awaited, const MpiWorld* earlier);

  void world_formed() const;

 private:
  bool overlaps() const { return earlier_ != nullptr && earlier_->is_using(rank_); }
  void refuse() const;
  void explain() const;

  MpiNode& node_;
  int rank_;
  const MpiWorld& awaited_;
  const MpiWorld* earlier_;
  Timer timer_;
};

}  // namespace xrun
