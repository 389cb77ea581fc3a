#pragma once

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cstdlib>

#include "common/net/socket.hpp"
#include "rendezvous/protocol/silence_topics.hpp"
#include "worker_lib/core/watchdog.hpp"

namespace xrun::worker {

// Tells a broken path to another node from a slow or stopped rank, whose kernel still answers.
// It lasts for one wait on one connection. It only reports, since the launcher alone can tell
// whether the peer's whole node is lost.
class Reachability {
 public:
  // Has the kernel ask the peer's even while there is nothing to send.
  static void prepare(int socket) {
    if (limit() == 0s) return;
    const auto set = [socket](int level, int name, int value) {
      setsockopt(socket, level, name, &value, sizeof value);
    };
    const auto seconds = static_cast<int>(std::clamp<Duration>(limit() / 8, 1s, 1min) / 1s);
    constexpr int most_probes_that_linux_allows = 127;
    set(IPPROTO_TCP, TCP_KEEPIDLE, seconds);
    set(IPPROTO_TCP, TCP_KEEPINTVL, seconds);
    set(IPPROTO_TCP, TCP_KEEPCNT, most_probes_that_linux_allows);
    set(SOL_SOCKET, SO_KEEPALIVE, 1);
  }

  // Called after each slice in which nothing has happened.
  void check(const World& world, int socket, int peer) {
    if (limit() == 0s) return;
    silence_ = peer_host_answers(socket) ? 0ms : silence_ + Wait::slice;
    if (silence_ < limit()) return;
    silence_ = 0ms;
    world.rendezvous->notify(
        std::string(unreachable_peer_topic),
        fmt::format("{} cannot reach {}: silent for {} (--heartbeat-timeout)",
                    world.name_of(world.rank), world.name_of(peer), format_duration(limit())));
  }

 private:
  static Duration limit() {
    static const Duration from_agent = [] {
      const char* text = std::getenv(heartbeat_variable);
      return parse_duration(text != nullptr ? text : "").value_or(0s);
    }();
    return from_agent;
  }

  Duration silence_{};
};

}  // namespace xrun::worker
