#pragma once

#include <map>

#include "worker_lib/core/watchdog.hpp"
#include "worker_lib/transport/interface/point_to_point.hpp"

namespace xrun::worker {

using Connections = std::map<int, Fd>;  // by node

// Replaces BBR, which spaces out a collective's bursts and so costs it 3 to 10%. Any other
// congestion control is the site's choice for its network, and stays.
void avoid_pacing(int socket);

// Moves messages over a leader's TCP connections, from the calling thread.
class TcpNetwork final : public PointToPoint {
 public:
  TcpNetwork(Connections connections, const World& world, const Place& place,
             const Watchdog& watchdog);

  void send_receive(const Send& send, const Receive& receive) override;
  // Any thread.
  std::optional<int> departed_leader() const;
  void close() { connections_.clear(); }

 private:
  struct Flow;

  bool send_some(Flow& flow);
  bool receive_some(Flow& flow);
  bool is_denied(ssize_t result);
  bool advance(Flow& flow, ssize_t result) const;

  Connections connections_;
  const World& world_;
  const Place& place_;
  const Watchdog& watchdog_;
  std::unique_ptr<char[]> piece_;  // for a consumer
  // A sandbox that forbids passing descriptors may do so by denying sendmsg and recvmsg.
  bool may_use_vectors_ = true;
};

}  // namespace xrun::worker
