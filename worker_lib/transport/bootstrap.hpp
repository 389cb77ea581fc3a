#pragma once

#include "worker_lib/transport/memory_handover.hpp"
#include "worker_lib/transport/tcp_network.hpp"

namespace xrun::worker {

// One try at connecting the ranks, with the nodes of `place` as the groups that share memory.
// Construction ends with a fence of all ranks.
class Bootstrap {
 public:
  // Rank 0's `segment_override` holds for all.
  Bootstrap(const World& world, const Place& place, const Watchdog& watchdog,
            size_t segment_override);

  size_t segment_override() const { return segment_override_; }

  // A group's leader makes an anonymous file and passes it to the others. `memory` must outlive
  // this object, and stays empty in a group of one. Throws NoSharedMemory.
  void share_memory(size_t bytes, Fd& memory);
  // Waits for all ranks. If any had a problem, each rank of its group becomes a group of its own,
  // and the result is the groups with which all must try again.
  std::optional<RankMap> agree_on_memory(const std::optional<std::string>& problem);

  // To the leaders of those groups. Nothing but for a leader.
  Connections connect_leaders(const std::vector<int>& neighbours);

 private:
  std::string key(std::string_view name, std::optional<int> group = std::nullopt) const;
  std::string fetch(const std::string& name);
  void await(int descriptor, short event, int peer);
  const IpAddress& address_of(int group) const;
  Fd dial(int group);
  void accept_neighbours(const std::vector<int>& neighbours, Connections& connections);

  const World& world_;
  const Place& place_;
  const Watchdog& watchdog_;
  Rendezvous& rendezvous_;
  Fd local_listener_;
  std::string local_listener_problem_;
  std::optional<MemoryServer> memory_server_;
  Fd tcp_listener_;
  std::string token_;
  size_t segment_override_ = 0;
};

}  // namespace xrun::worker
