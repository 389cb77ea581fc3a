#pragma once

#include "worker_lib/transport/flow.hpp"
#include "worker_lib/transport/interface/point_to_point.hpp"
#include "worker_lib/transport/switchboard.hpp"

namespace xrun::worker {

// Moves a communicator's collectives over TCP connections, from the calling thread.
class TcpNetwork final : public PointToPoint {
 public:
  TcpNetwork(Switchboard& switchboard, const Watchdog& watchdog)
      : switchboard_(switchboard), watchdog_(watchdog), world_(watchdog.world()) {}

  // To those that it has no connection to yet. They do the same.
  void connect(std::span<const int> peers);
  void send_receive(const Send& send, const Receive& receive) override;
  // Any thread.
  std::optional<int> departed_peer() const;

 private:
  Flow flow_with(int peer, const char* data, size_t bytes) const;
  bool has_moved(const Flow& flow, Flow::Progress progress) const;

  Switchboard& switchboard_;
  const Watchdog& watchdog_;
  const World& world_;
  mutable std::mutex adding_;
  std::map<int, Socket> connections_;
  std::unique_ptr<char[]> piece_{new char[Consumer::piece_bytes]};  // for a consumer
};

}  // namespace xrun::worker
