// Addresses and sockets. Every socket made here is non-blocking and close-on-exec.
#pragma once

#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>

#include "common/os/fd.hpp"
#include "common/text/duration.hpp"

namespace xrun {

// IPv4 is held as ::ffff:a.b.c.d.
struct IpAddress {
  std::array<uint8_t, 16> bytes{};

  static std::optional<IpAddress> parse(std::string_view text);
  static std::optional<IpAddress> from(const sockaddr* address);
  static IpAddress loopback();

  bool is_v4() const;
  bool is_loopback() const;
  bool is_v6_link_local() const;
  int bits() const { return is_v4() ? 32 : 128; }
  // Keeps the first `prefix` of bits().
  IpAddress network(int prefix) const;
  std::string text() const;

  auto operator<=>(const IpAddress&) const = default;
  static auto fields(auto& self) { return std::tie(self.bytes); }
};

// Zeros mean any free port.
struct PortRange {
  int first = 0;
  int last = 0;

  static auto fields(auto& self) { return std::tie(self.first, self.last); }
};

// With no address, listens on all of both families.
Fd listen_tcp(const std::optional<IpAddress>& address, PortRange ports);
// The same, but on failure it is empty, and errno says why.
Fd try_listen_tcp(const std::optional<IpAddress>& address, PortRange ports);
int local_port(int socket);

// The socket turns writable when the attempt has ended. On failure it is empty and errno says why.
Fd begin_connect_tcp(const IpAddress& address, int port);
// 0, or the errno value with which the attempt ended.
int connect_result(int socket);
// The times count in whole seconds.
void set_keepalive(int socket, Duration idle, Duration interval, int probes);

// False while TCP has to repeat itself, or cannot send. The kernel answers even for a stopped
// process.
bool peer_host_answers(int socket);
// False if there is room, or if it may be the network that holds the data back.
bool is_full_until_peer_reads(int socket);

// Whether this user owns the other end of a TCP connection over 127.0.0.1. It is false once that
// end has been closed, since the kernel then forgets whose it was.
bool tcp_peer_is_same_user(int socket);

// Names are in Linux's abstract space, so nothing is left on disk.
Fd listen_local(std::string_view name);
// On failure it is empty and errno says why.
Fd connect_local(std::string_view name);
bool peer_is_same_user(int socket);
// 0 if it is in a namespace that cannot be seen from here.
pid_t pid_of_peer(int socket);
// As send does, and it raises no SIGPIPE.
ssize_t send_with_descriptors(int socket, std::string_view bytes, std::span<const int> attached);
// As recv does. A descriptor that came with the bytes is put in `attached`.
ssize_t receive_with_descriptor(int socket, std::span<char> bytes, Fd& attached);

// Empty when nobody waits, or when errno says what else went wrong.
Fd accept_connection(int listener);

std::string this_host_name();

}  // namespace xrun
