#include "agent/frontends/frameworks/held_ports.hpp"

#include <netinet/in.h>
#include <unistd.h>

#include <cerrno>

#include "common/error.hpp"

namespace xrun {
namespace {

void set_option(const Fd& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

template <typename Address>
Fd bound_socket(int family, const Address& address, bool chosen_by_kernel) {
  Fd held(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!held) return {};
  set_option(held, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  // Set beforehand, it gets past the closed connections of an earlier job. But the kernel may then
  // choose a port that is held in the same way.
  if (!chosen_by_kernel) set_option(held, SOL_SOCKET, SO_REUSEADDR, 1);
  if (bind(held.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return {};
  set_option(held, SOL_SOCKET, SO_REUSEADDR, 1);
  return held;
}

// On every address, as the frameworks' servers listen.
Fd bind_without_listening(int port) {
  const sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  Fd held = bound_socket(AF_INET6, v6, port == 0);
  if (held || errno == EADDRINUSE) return held;
  const sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
  return bound_socket(AF_INET, v4, port == 0);  // the kernel has no IPv6
}

// Binding does not keep out another job that binds the same way, so jobs also take a name.
Fd claim_among_jobs(int port) {
  try {
    return listen_local(fmt::format("xrun-port-{}", port));
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

HeldPorts::HeldPorts(int count, PortRange range) {
  const int tries = range.first == 0 ? count : range.last - range.first + 1;
  const int start = getpid() % std::max(tries, 1);
  // Downwards, because xrun's listeners take a range's ports upwards from their own pid.
  for (int i = tries - 1; i >= 0 && std::ssize(ports_) < count; --i) {
    try_to_hold(range.first == 0 ? 0 : range.first + (start + i) % tries);
  }
}

void HeldPorts::try_to_hold(int port) {
  Fd held = bind_without_listening(port);
  if (!held) return;
  if (port != 0) {
    Fd claim = claim_among_jobs(port);
    if (!claim) return;
    sockets_.push_back(std::move(claim));
  }
  ports_.push_back(local_port(held.get()));
  sockets_.push_back(std::move(held));
}

}  // namespace xrun
