#include "rendezvous/store/node_rendezvous.hpp"

namespace xrun {

NodeRendezvous::NodeRendezvous(Welcome welcome, int node, const std::vector<int>& local_ranks,
                               int children, const RankSessions::Outbox& outbox)
    : fences_(local_ranks, children, outbox.to_parent),
      reports_(outbox.to_parent),
      sessions_(std::move(welcome), node, local_ranks, fences_, reports_, outbox),
      mpi_fences_(fences_, outbox.on_join) {}

bool NodeRendezvous::from_child(const Frame& frame) {
  switch (frame.type) {
    case Abort::type: reports_.pass_up(decode<Abort>(frame)); return true;
    case Notice::type: reports_.pass_up(decode<Notice>(frame)); return true;
    default: return fences_.from_child(frame);
  }
}

bool NodeRendezvous::from_parent(const Frame& frame) {
  switch (frame.type) {
    case FenceRelease::type: {
      auto release = decode<FenceRelease>(frame);
      fences_.release(release.fence);
      if (release.fence.scope.is_mpi()) {
        mpi_fences_.release(std::move(release));
      } else {
        sessions_.release(std::move(release));
      }
      return true;
    }
    case AbsenceQuery::type: fences_.answer(decode<AbsenceQuery>(frame)); return true;
    case Abort::type: sessions_.abort(decode<Abort>(frame)); return true;
    default: return false;
  }
}

bool NodeRendezvous::from_root(const Frame& frame) {
  if (frame.type != StoreReply::type) return false;
  StoreCaller caller;  // the first field, read alone since the value may be large
  WireReader(frame.body).read(caller);
  if (caller.scope.is_horovods()) return false;
  sessions_.deliver(caller, frame);
  return true;
}

RankPhase NodeRendezvous::phase_of(int rank) const {
  if (const std::optional<FenceId> fence = fences_.mpi_fence_of(rank)) {
    return fence->sequence == 0 ? RankPhase::in_init : RankPhase::in_fence;
  }
  const RankPhase phase = sessions_.phase_of(rank);
  const bool waits = phase == RankPhase::in_init || phase == RankPhase::in_fence;
  return !waits && mpi_fences_.has_joined(rank) ? RankPhase::joined : phase;
}

}  // namespace xrun
