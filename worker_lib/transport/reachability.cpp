#include "worker_lib/transport/reachability.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "common/net/socket.hpp"
#include "rendezvous/protocol/silence.hpp"
#include "worker_lib/transport/wait.hpp"

namespace xrun::worker {
namespace {

Duration heartbeat_timeout() {
  static const Duration from_agent = [] {
    const char* text = std::getenv(heartbeat_variable);
    return parse_duration(text != nullptr ? text : "").value_or(0s);
  }();
  return from_agent;
}

}  // namespace

void Reachability::prepare(int socket) {
  if (heartbeat_timeout() == 0s) return;
  const Duration pause = std::clamp<Duration>(heartbeat_timeout() / 8, 1s, 1min);
  constexpr int most_probes_that_linux_allows = 127;
  set_keepalive(socket, pause, pause, most_probes_that_linux_allows);
}

void Reachability::check(const World& world, int socket, int peer) {
  if (heartbeat_timeout() == 0s) return;
  silence_ = peer_host_answers(socket) ? 0ms : silence_ + Wait::slice;
  if (silence_ < heartbeat_timeout()) return;
  silence_ = 0ms;
  world.rendezvous->notify("unreachable peer",
                           fmt::format("{} cannot reach {}: silent for {} (--heartbeat-timeout)",
                                       world.name_of(world.rank), world.name_of(peer),
                                       format_duration(heartbeat_timeout())),
                           Notice::Kind::unreachable_peer);
}

}  // namespace xrun::worker
