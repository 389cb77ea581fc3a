#include "common/net/socket.hpp"

#include <arpa/inet.h>
#include <dirent.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <memory>
#include <sstream>

#include "common/error.hpp"
#include "common/net/tcp_peer.hpp"

namespace xrun {
namespace {

constexpr int socket_type = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr std::array<uint8_t, 12> v4_prefix = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

IpAddress from_v4(const void* four_bytes) {
  IpAddress address;
  std::copy(v4_prefix.begin(), v4_prefix.end(), address.bytes.begin());
  std::memcpy(&address.bytes[v4_prefix.size()], four_bytes, 4);
  return address;
}

struct SocketAddress {
  SocketAddress() = default;

  SocketAddress(const IpAddress& address, int port) {
    if (address.is_v4()) {
      v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
      std::memcpy(&v4.sin_addr, &address.bytes[v4_prefix.size()], 4);
      size = sizeof v4;
    } else {
      v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
      std::memcpy(&v6.sin6_addr, address.bytes.data(), address.bytes.size());
      size = sizeof v6;
    }
  }

  explicit SocketAddress(std::string_view abstract_name) {
    local = {.sun_family = AF_UNIX};
    const size_t length = abstract_name.copy(local.sun_path + 1, sizeof local.sun_path - 1);
    size = offsetof(sockaddr_un, sun_path) + 1 + length;
  }

  union {
    sockaddr any;
    sockaddr_in v4;
    sockaddr_in6 v6;
    sockaddr_un local{};
  };
  socklen_t size = sizeof local;
};

void set_option(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

Fd try_listen(const SocketAddress& address) {
  Fd listener(socket(address.any.sa_family, socket_type, 0));
  if (!listener) return {};
  if (address.any.sa_family != AF_UNIX) {
    set_option(listener.get(), SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(listener.get(), IPPROTO_TCP, TCP_NODELAY, 1);  // accepted sockets inherit it
    set_option(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
  }
  if (bind(listener.get(), &address.any, address.size) != 0) return {};
  if (listen(listener.get(), SOMAXCONN) != 0) return {};
  return listener;
}

Fd listen_on_port(const std::optional<IpAddress>& address, int port) {
  if (address) return try_listen({*address, port});
  Fd listener = try_listen({IpAddress{}, port});
  if (listener || errno == EADDRINUSE) return listener;
  return try_listen({*IpAddress::parse("0.0.0.0"), port});  // the kernel has no IPv6
}

struct SocketOwner {
  uid_t uid = 0;
  uint64_t inode = 0;  // 0 when no process has the socket open
};

// Nothing if the kernel lacks socket diagnostics, which it reports as it does a missing socket.
std::optional<SocketOwner> owner_by_netlink(const sockaddr_in& from, const sockaddr_in& to) {
  const Fd kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{.header = {.nlmsg_len = sizeof request,
                       .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                       .nlmsg_flags = NLM_F_REQUEST},
            .body = {.sdiag_family = AF_INET,
                     .sdiag_protocol = IPPROTO_TCP,
                     .id = {.idiag_sport = from.sin_port,
                            .idiag_dport = to.sin_port,
                            .idiag_src = {from.sin_addr.s_addr},
                            .idiag_dst = {to.sin_addr.s_addr},
                            .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply{};
  if (!kernel || send(kernel.get(), &request, sizeof request, 0) < 0 ||
      recv(kernel.get(), &reply, sizeof reply, MSG_DONTWAIT) != sizeof reply ||
      reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return std::nullopt;
  }
  // For want of the connection, the kernel describes a listener on the same port.
  if (reply.body.idiag_state == TCP_LISTEN) return SocketOwner{};
  return SocketOwner{reply.body.idiag_uid, reply.body.idiag_inode};
}

// Much slower, as the kernel walks all of its connections.
SocketOwner owner_by_proc(const sockaddr_in& from, const sockaddr_in& to) {
  const std::string ends =
      fmt::format(": {:08X}:{:04X} {:08X}:{:04X} ", from.sin_addr.s_addr, ntohs(from.sin_port),
                  to.sin_addr.s_addr, ntohs(to.sin_port));
  std::ifstream table("/proc/net/tcp");
  for (std::string line; std::getline(table, line);) {
    const size_t found = line.find(ends);
    if (found == std::string::npos) continue;
    std::istringstream columns(line.substr(found + ends.size()));
    SocketOwner owner;
    std::string other;
    if (columns >> other >> other >> other >> other >> owner.uid >> other >> owner.inode) {
      return owner;
    }
  }
  return {};
}

SocketOwner owner_of_peer(int socket) {
  SocketAddress own;
  SocketAddress peer;
  if (getsockname(socket, &own.any, &own.size) != 0 || own.any.sa_family != AF_INET ||
      getpeername(socket, &peer.any, &peer.size) != 0) {
    return {};
  }
  const std::optional<SocketOwner> owner = owner_by_netlink(peer.v4, own.v4);
  return owner ? *owner : owner_by_proc(peer.v4, own.v4);
}

}  // namespace

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
  const std::string terminated(text);
  IpAddress address;
  if (inet_pton(AF_INET, terminated.c_str(), address.bytes.data()) == 1) {
    return from_v4(address.bytes.data());
  }
  if (inet_pton(AF_INET6, terminated.c_str(), address.bytes.data()) == 1) return address;
  return std::nullopt;
}

std::optional<IpAddress> IpAddress::from(const sockaddr* address) {
  if (address == nullptr) return std::nullopt;
  if (address->sa_family == AF_INET) {
    return from_v4(&reinterpret_cast<const sockaddr_in*>(address)->sin_addr);
  }
  if (address->sa_family != AF_INET6) return std::nullopt;
  IpAddress v6;
  std::memcpy(v6.bytes.data(), &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, 16);
  return v6;
}

IpAddress IpAddress::loopback() { return *parse("127.0.0.1"); }

bool IpAddress::is_v4() const {
  return std::equal(v4_prefix.begin(), v4_prefix.end(), bytes.begin());
}

bool IpAddress::is_loopback() const {
  return is_v4() ? bytes[v4_prefix.size()] == 127 : *this == *parse("::1");
}

bool IpAddress::is_v6_link_local() const { return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80; }

IpAddress IpAddress::network(int prefix) const {
  IpAddress masked = *this;
  for (int bit = 128 - bits() + std::max(prefix, 0); bit < 128; ++bit) {
    masked.bytes[bit / 8] &= ~(0x80 >> (bit % 8));
  }
  return masked;
}

std::string IpAddress::text() const {
  char buffer[INET6_ADDRSTRLEN];
  return is_v4() ? inet_ntop(AF_INET, &bytes[v4_prefix.size()], buffer, sizeof buffer)
                 : inet_ntop(AF_INET6, bytes.data(), buffer, sizeof buffer);
}

Fd try_listen_tcp(const std::optional<IpAddress>& address, PortRange ports) {
  // Two sockets that both reuse addresses can be given one ephemeral port; the second listen fails.
  const int tries = ports.first == 0 ? 16 : ports.last - ports.first + 1;
  for (int i = 0; i < tries; ++i) {
    // Starting from the pid keeps jobs on one host from all walking the same ports.
    const int port = ports.first == 0 ? 0 : ports.first + (getpid() + i) % tries;
    if (Fd listener = listen_on_port(address, port)) return listener;
    if (errno != EADDRINUSE && errno != EACCES) break;
  }
  return {};
}

Fd listen_tcp(const std::optional<IpAddress>& address, PortRange ports) {
  if (Fd listener = try_listen_tcp(address, ports)) return listener;
  if (ports.first == 0) fail_with_errno("cannot listen on a TCP port");
  fail(Cause::no_free_port, "cannot listen on any port of --port-range {}-{}: {}", ports.first,
       ports.last, errno_text(errno));
}

int local_port(int socket) {
  SocketAddress address;
  if (getsockname(socket, &address.any, &address.size) != 0) fail_with_errno("getsockname");
  return ntohs(address.any.sa_family == AF_INET ? address.v4.sin_port : address.v6.sin6_port);
}

Fd begin_connect_tcp(const IpAddress& address, int port) {
  const SocketAddress target(address, port);
  Fd connection(socket(target.any.sa_family, socket_type, 0));
  if (!connection) return {};
  set_option(connection.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  if (connect(connection.get(), &target.any, target.size) != 0 && errno != EINPROGRESS) return {};
  return connection;
}

void set_keepalive(int socket, Duration idle, Duration interval, int probes) {
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, static_cast<int>(idle / 1s));
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, static_cast<int>(interval / 1s));
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, probes);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

int connect_result(int socket) {
  int error = 0;
  socklen_t size = sizeof error;
  return getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

namespace {

// All stays 0 for a local socket.
struct TcpState {
  explicit TcpState(int socket) {
    // The C library's struct stops short of the kernel's.
    constexpr size_t unsent_bytes = 144 / sizeof(uint32_t);  // from Linux 4.6
    constexpr size_t peers_window = 228 / sizeof(uint32_t);  // from Linux 5.4
    std::array<uint32_t, peers_window + 1> words{};
    socklen_t size = sizeof words;
    is_tcp = getsockopt(socket, IPPROTO_TCP, TCP_INFO, words.data(), &size) == 0;
    std::memcpy(&info, words.data(), std::min(sizeof info, sizeof words));
    is_idle_with_data = info.tcpi_unacked == 0 && words[unsent_bytes] > 0;
    if (size == sizeof words)
      has_window = words[peers_window] >= std::min(words[unsent_bytes], info.tcpi_snd_mss);
  }

  bool is_tcp = false;
  tcp_info info{};
  bool is_idle_with_data = false;
  std::optional<bool> has_window;
};

}  // namespace

bool peer_host_answers(int socket) {
  const TcpState tcp(socket);
  // What this host's own firewall drops was never sent, so it is not repeated either.
  const bool cannot_send = tcp.is_idle_with_data && tcp.has_window == true;
  // Probes of a full buffer come minutes apart, so one that is lost must not count.
  return tcp.info.tcpi_retransmits == 0 && tcp.info.tcpi_probes <= 1 && !cannot_send;
}

bool is_full_until_peer_reads(int socket) {
  pollfd writable{socket, POLLOUT, 0};
  if (socket < 0 || poll(&writable, 1, 0) != 0) return false;
  const TcpState tcp(socket);
  return !tcp.is_tcp || (tcp.is_idle_with_data && tcp.has_window == false);
}

bool tcp_peer_is_same_user(int socket) {
  const SocketOwner owner = owner_of_peer(socket);
  return owner.inode != 0 && owner.uid == geteuid();
}

bool tcp_peer_is_process(int socket, pid_t pid) {
  const std::string wanted = fmt::format("socket:[{}]", owner_of_peer(socket).inode);
  const std::unique_ptr<DIR, int (*)(DIR*)> files(opendir(fmt::format("/proc/{}/fd", pid).c_str()),
                                                  closedir);
  if (!files) return tcp_peer_is_same_user(socket);  // all that can be told
  while (const dirent* file = readdir(files.get())) {
    char target[64] = {};
    if (readlinkat(dirfd(files.get()), file->d_name, target, sizeof target - 1) > 0 &&
        wanted == target) {
      return true;
    }
  }
  return false;
}

Fd listen_local(std::string_view name) {
  Fd listener = try_listen(SocketAddress(name));
  if (!listener) fail_with_errno("cannot listen on a local socket");
  return listener;
}

Fd connect_local(std::string_view name) {
  const SocketAddress target(name);
  // Blocking, so that a full backlog means a short wait and not a failure.
  Fd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!connection) return {};
  if (TEMP_FAILURE_RETRY(connect(connection.get(), &target.any, target.size)) != 0) return {};
  set_nonblocking(connection.get());
  return connection;
}

static std::optional<ucred> credentials_of_peer(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return peer;
}

bool peer_is_same_user(int socket) {
  const std::optional<ucred> peer = credentials_of_peer(socket);
  return peer && peer->uid == geteuid();
}

pid_t pid_of_peer(int socket) { return credentials_of_peer(socket).value_or(ucred{}).pid; }

ssize_t send_with_descriptors(int socket, std::string_view bytes, std::span<const int> attached) {
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  std::vector<char> control(CMSG_SPACE(attached.size_bytes()));
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
  cmsghdr* rights = CMSG_FIRSTHDR(&header);
  rights->cmsg_len = CMSG_LEN(attached.size_bytes());
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), attached.data(), attached.size_bytes());
  return sendmsg(socket, &header, MSG_NOSIGNAL);
}

ssize_t receive_with_descriptor(int socket, std::span<char> bytes, Fd& attached) {
  iovec data{bytes.data(), bytes.size()};
  alignas(cmsghdr) char control[CMSG_LEN(sizeof(int))] = {};
  msghdr header{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  const ssize_t size = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
  const cmsghdr* rights = size > 0 ? CMSG_FIRSTHDR(&header) : nullptr;
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
    attached.reset(descriptor);
  }
  return size;
}

Fd accept_connection(int listener) {
  return Fd(static_cast<int>(
      TEMP_FAILURE_RETRY(accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC))));
}

std::string this_host_name() {
  char name[256] = {};
  if (gethostname(name, sizeof name - 1) != 0 || name[0] == '\0') return "localhost";
  return name;
}

}  // namespace xrun
