#pragma once

#include "rendezvous/store/mpi_fences.hpp"
#include "rendezvous/store/rank_sessions.hpp"

namespace xrun {

// One node's part in the rendezvous of an attempt. It hands each frame from the tree to the part
// that it concerns, and owns no socket.
class NodeRendezvous {
 public:
  // `welcome` holds the first generation's scope.
  NodeRendezvous(Welcome welcome, int node, const std::vector<int>& local_ranks, int children,
                 const RankSessions::Outbox& outbox);
  NodeRendezvous(const NodeRendezvous&) = delete;
  NodeRendezvous& operator=(const NodeRendezvous&) = delete;

  RankSessions& sessions() { return sessions_; }
  MpiFences& mpi_fences() { return mpi_fences_; }

  // These return false for a frame that is somebody else's.
  bool from_child(const Frame& frame);
  bool from_parent(const Frame& frame);
  bool from_root(const Frame& frame);

  // Of a rank that is alive.
  RankPhase phase_of(int rank) const;

 private:
  NodeFences fences_;
  ReportFilter reports_;
  RankSessions sessions_;
  MpiFences mpi_fences_;
};

}  // namespace xrun
