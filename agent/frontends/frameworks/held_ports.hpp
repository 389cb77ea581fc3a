#pragma once

#include <vector>

#include "common/net/socket.hpp"

namespace xrun {

// TCP ports on which ranks will listen. While this lives the kernel picks them for nobody else and
// no other job holds them, yet a server that sets SO_REUSEADDR can have them, as often as it likes.
// In a crowded --port-range, another job's listener may therefore take one first.
class HeldPorts {
 public:
  HeldPorts() = default;
  // Holds fewer than `count` if no more are free.
  HeldPorts(int count, PortRange range);

  const std::vector<int>& ports() const { return ports_; }

 private:
  void try_to_hold(int port);

  std::vector<Fd> sockets_;
  std::vector<int> ports_;
};

}  // namespace xrun
