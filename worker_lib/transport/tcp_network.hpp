#pragma once

#include <map>

#include "worker_lib/core/watchdog.hpp"
#include "worker_lib/transport/schedule.hpp"

namespace xrun::worker {

using Connections = std::map<int, Fd>;  // by node

// Replaces BBR, which spaces out the bursts that a collective is made of. Any other congestion
// control is the site's choice for its network, and stays.
void avoid_pacing(int socket);

// Carries out schedules over a leader's TCP connections, from the calling thread.
class TcpNetwork {
 public:
  // A transfer that sends and reduces the same bytes must not be longer.
  static constexpr size_t scratch_bytes = 256 << 10;

  TcpNetwork(Connections connections, const World& world, const Place& place,
             const Watchdog& watchdog);

  // `call` supplies only the kernel and the element size. `in` may be `out`.
  void run(const Schedule& schedule, const Call& call, const char* in, char* out);
  // Any thread.
  std::optional<int> departed_leader() const;
  void close() { connections_.clear(); }

 private:
  struct Flow;

  void transfer(const Transfer& transfer, const Call& call, const char* in, char* out);
  bool send_some(Flow& flow);
  bool receive_some(Flow& flow);
  bool is_denied(ssize_t result);
  bool advance(Flow& flow, ssize_t result) const;

  Connections connections_;
  const World& world_;
  const Place& place_;
  const Watchdog& watchdog_;
  std::unique_ptr<char[]> scratch_;
  // A sandbox that forbids passing descriptors may do so by denying sendmsg and recvmsg.
  bool may_use_vectors_ = true;
};

}  // namespace xrun::worker
