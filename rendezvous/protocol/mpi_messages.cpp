#include "rendezvous/protocol/mpi_messages.hpp"

namespace xrun {

WorldLayout layout_of(const Launch& launch) {
  WorldLayout layout{.spawn = launch.spawn, .rank_map = launch.rank_map};
  for (const NodeAddress& node : launch.nodes) layout.hosts.push_back(node.host);
  for (const Program& program : launch.programs)
    layout.programs.push_back({program.ranks, program.argv});
  return layout;
}

}  // namespace xrun
