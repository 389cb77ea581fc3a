#include "rendezvous/store/mpi_fences.hpp"

namespace xrun {

void MpiFences::enter(const FenceId& fence, int rank, Entries entries) {
  if (joined_.insert(rank).second) on_join_(rank);
  fences_.enter(fence, rank, std::move(entries));
}

}  // namespace xrun
