#pragma once

#include "worker_lib/transport/memory_handover.hpp"
#include "worker_lib/transport/switchboard.hpp"

namespace xrun::worker {

// One try at connecting the ranks, with the nodes of `place` as the groups that share memory.
// Construction takes a fence of all ranks, and opens the switchboard.
class Bootstrap {
 public:
  // Rank 0's `segment_override` holds for all.
  Bootstrap(const World& world, const Place& place, const Watchdog& watchdog,
            Switchboard& switchboard, size_t segment_override);

  // A group's leader makes an anonymous file and passes it to the others. `memory` must outlive
  // this object, and stays empty in a group of one. Throws NoSharedMemory.
  void share_memory(size_t bytes, Fd& memory);
  // Waits for all ranks. If any had a problem, each rank of its group becomes a group of its own,
  // and the result is the groups with which all must try again.
  std::optional<RankMap> agree_on_memory(const std::optional<std::string>& problem);

 private:
  std::string key(std::string_view name, std::optional<int> group = std::nullopt) const;
  std::string fetch(const std::string& name);
  void publish_address(Switchboard& switchboard);

  const World& world_;
  const Place& place_;
  const Watchdog& watchdog_;
  Rendezvous& rendezvous_;
  Fd local_listener_;
  std::string local_listener_problem_;
  std::optional<MemoryServer> memory_server_;
  std::string token_;
};

}  // namespace xrun::worker
