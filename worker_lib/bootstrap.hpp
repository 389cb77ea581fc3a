#pragma once

#include "worker_lib/network.hpp"

namespace xrun::worker {

// Finds the other ranks through the rendezvous. Construction ends with a fence of all of them.
class Bootstrap {
 public:
  // Rank 0's `segment_override` holds for all.
  Bootstrap(const World& world, const Watchdog& watchdog, size_t segment_override);

  size_t segment_override() const { return segment_override_; }
  // A node's leader makes an anonymous file and passes it to the node's other ranks.
  Fd share_memory(size_t bytes);
  // Nothing but for a leader.
  Connections connect_leaders();

 private:
  std::string fetch(const std::string& key);
  void await(int descriptor, short event, int peer);
  Fd dial(int node);
  void admit_callers(const std::vector<int>& neighbours, Connections& connections);

  const World& world_;
  const Watchdog& watchdog_;
  RendezvousClient& rendezvous_;
  Fd local_listener_;
  Fd tcp_listener_;
  std::string token_;
  size_t segment_override_ = 0;
};

}  // namespace xrun::worker
