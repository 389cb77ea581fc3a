// Requests between ranks, each on a TCP connection of its own, so that nothing is held open and no
// rank depends on another to pass it on. Both ways, a frame with a secret comes before the body.
#pragma once

#include <functional>
#include <span>

#include "rendezvous/peer/peer_info.hpp"

namespace xrun::peer {

Secrets make_secrets();

struct Request {
  IpAddress address;
  int port = 0;
  const Secrets* secrets = nullptr;
  std::string_view body;  // empty for a probe

  std::optional<std::string> reply;
  bool connected = false;
  int error = 0;  // if there is no reply; ETIMEDOUT if the time ran out

  // The host is there, but the process that was meant is not.
  bool was_refused() const;
  // By the network, or by a process that was just ending. Only asking again tells which.
  bool was_cut() const;
};

enum class Await {
  all,
  first_reply,
  // After the first reply the others get a moment to connect, and longer to answer.
  runners_up,
};

// Sends them side by side. Each is given up after `timeout` without progress.
void send_requests(std::span<Request> requests, Duration timeout, Await goal);

// Answers probes, and the requests of those who know the password. It never returns.
[[noreturn]] void serve_requests(int listener, const Secrets& secrets,
                                 const std::function<std::string(std::string_view)>& answer);

}  // namespace xrun::peer
