#pragma once

#include "worker_lib/core/world.hpp"

namespace xrun::worker {

// Tells a broken path to another node from a slow or stopped rank, whose kernel still answers.
// It lasts for one wait on one connection. It only reports, since the launcher alone can tell
// whether the peer's whole node is lost.
class Reachability {
 public:
  // Has the kernel ask the peer's even while there is nothing to send.
  static void prepare(int socket);

  // Called after each slice in which nothing has happened.
  void check(const World& world, int socket, int peer);

 private:
  Duration silence_{};
};

}  // namespace xrun::worker
