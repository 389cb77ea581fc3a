#include "agent/node_command.hpp"

#include <utility>

namespace xrun {

void adopt_command(const NodeCommand& command, Launch& launch) {
  launch.directory = command.directory;
  launch.umask = command.umask;
  launch.forwarded.clear();  // the agent already has its xrun's variables
  launch.forced = command.forced;
  launch.cpus = command.cpus;
  // Only the launcher knows the ranks' numbers.
  launch.streams.shown_ranks = std::exchange(launch.streams, command.streams).shown_ranks;
  if (launch.spawn > 0) return launch.cpus.by_host.clear();
  launch.programs.at(0).argv = command.argv;
  launch.frameworks.torchrun = command.torchrun;
}

}  // namespace xrun
