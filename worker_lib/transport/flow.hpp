#pragma once

#include <sys/socket.h>

#include "worker_lib/core/world.hpp"

namespace xrun::worker {

// One message on its way through a socket: a signature, then data. Nothing here waits.
struct Flow {
  enum class Progress { none, some, peer_closed };

  int peer = 0;
  int socket = -1;
  Signature signature;
  size_t signature_left = 0;
  char* data = nullptr;
  size_t data_left = 0;

  bool done() const { return signature_left + data_left == 0; }
  Progress send_some(const World& world);
  Progress receive_some(const World& world);

 private:
  msghdr remainder(iovec (&parts)[2]);
  Progress advance(const World& world, ssize_t result);
};

}  // namespace xrun::worker
