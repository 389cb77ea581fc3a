#include "worker_lib/transport/tcp_network.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <cerrno>

#include "common/error.hpp"
#include "worker_lib/transport/reachability.hpp"
#include "worker_lib/transport/wait.hpp"

namespace xrun::worker {
namespace {

// Each is a system call. Spinning longer, or calling poll before recv, makes no clear difference.
constexpr int socket_spins = 16;

}  // namespace

void avoid_pacing(int socket) {
  char current[32] = {};
  socklen_t size = sizeof current - 1;
  getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, current, &size);
  if (!std::string_view(current).starts_with("bbr")) return;
  for (const std::string_view name : {"cubic", "reno"}) {
    if (setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name.data(), name.size()) == 0) return;
  }
}

// One message on its way: a signature, then data.
struct TcpNetwork::Flow {
  int peer = 0;
  int socket = -1;
  Signature signature;
  size_t signature_left = 0;
  char* data = nullptr;
  size_t data_left = 0;

  bool done() const { return signature_left + data_left == 0; }

  msghdr remainder(iovec (&parts)[2]) {
    parts[0] = {reinterpret_cast<char*>(&signature + 1) - signature_left, signature_left};
    parts[1] = {data, data_left};
    return {.msg_iov = parts, .msg_iovlen = 2};
  }
};

TcpNetwork::TcpNetwork(Connections connections, const World& world, const Place& place,
                       const Watchdog& watchdog)
    : connections_(std::move(connections)),
      world_(world),
      place_(place),
      watchdog_(watchdog),
      piece_(new char[Consumer::piece_bytes]) {
  for (const auto& [node, socket] : connections_) {
    Reachability::prepare(socket.get());
    avoid_pacing(socket.get());
  }
}

std::optional<int> TcpNetwork::departed_leader() const {
  for (const auto& [node, socket] : connections_) {
    pollfd closed{socket.get(), POLLRDHUP, 0};
    if (poll(&closed, 1, 0) > 0) return place_.leader_of(node);
  }
  return std::nullopt;
}

// Sending runs ahead, while what arrives is consumed a piece at a time.
void TcpNetwork::send_receive(const Send& send, const Receive& receive) {
  const auto flow_with = [&](int node, const char* data, size_t bytes) {
    if (node == nobody) return Flow{};
    return Flow{place_.leader_of(node), connections_.at(node).get(), watchdog_.call(),
                sizeof(Signature),      const_cast<char*>(data),     bytes};
  };
  size_t consumed = 0;
  const auto next_piece = [&] { return std::min(Consumer::piece_bytes, receive.bytes - consumed); };
  const auto consume_piece = [&] {
    receive.consumer->consume(consumed, piece_.get(), next_piece());
    consumed += next_piece();
  };
  Flow outgoing = flow_with(send.to, send.data, send.bytes);
  Flow incoming = receive.consumer != nullptr
                      ? flow_with(receive.from, piece_.get(), next_piece())
                      : flow_with(receive.from, receive.data, receive.bytes);

  std::map<int, Reachability> paths;  // by node
  for (std::optional<Wait> wait; !outgoing.done() || !incoming.done();) {
    const bool sent = send_some(outgoing);
    const bool received = receive_some(incoming);
    if (receive.consumer != nullptr && incoming.done() && consumed + next_piece() < receive.bytes) {
      consume_piece();
      incoming.data = piece_.get();
      incoming.data_left = next_piece();
    }
    if (sent || received) {
      wait.reset();
      paths.clear();
      continue;
    }
    if (!wait) wait.emplace(watchdog_, socket_spins);
    if (wait->pause()) continue;
    pollfd sockets[] = {{outgoing.done() ? -1 : outgoing.socket, POLLOUT, 0},
                        {incoming.done() ? -1 : incoming.socket, POLLIN, 0}};
    if (wait->sleep_on(sockets, incoming.done() ? outgoing.peer : incoming.peer)) continue;
    // On all of them, since an earlier send that never arrives can be what holds this up.
    for (const auto& [node, socket] : connections_) {
      paths[node].check(world_, socket.get(), place_.leader_of(node));
    }
  }
  // Only now, since the consumer may overwrite the bytes that were being sent.
  if (receive.consumer != nullptr) consume_piece();
}

// Not vmsplice: it saves a copy but is as often slower, and keeps the caller's buffer in use until
// the peer has read it.
bool TcpNetwork::send_some(Flow& flow) {
  if (flow.done()) return false;
  iovec parts[2];
  const msghdr message = flow.remainder(parts);
  const iovec& next = parts[flow.signature_left > 0 ? 0 : 1];
  const ssize_t result = may_use_vectors_
                             ? sendmsg(flow.socket, &message, MSG_NOSIGNAL)
                             : send(flow.socket, next.iov_base, next.iov_len, MSG_NOSIGNAL);
  return is_denied(result) ? send_some(flow) : advance(flow, result);
}

bool TcpNetwork::receive_some(Flow& flow) {
  if (flow.done()) return false;
  iovec parts[2];
  msghdr message = flow.remainder(parts);
  const ssize_t result =
      may_use_vectors_ ? recvmsg(flow.socket, &message, 0) : readv(flow.socket, parts, 2);
  if (is_denied(result)) return receive_some(flow);
  if (!advance(flow, result)) return false;
  if (flow.signature_left == 0) watchdog_.compare(flow.signature, flow.peer);
  return true;
}

// True once, after which plainer calls are used.
bool TcpNetwork::is_denied(ssize_t result) {
  return result < 0 && (errno == EPERM || errno == EACCES || errno == ENOSYS) &&
         std::exchange(may_use_vectors_, false);
}

bool TcpNetwork::advance(Flow& flow, ssize_t result) const {
  if (result < 0 && (errno == EAGAIN || errno == EINTR)) return false;
  // Whether the peer has really left is checked by whoever hears the report.
  if (result == 0 ||
      (result < 0 && (errno == EPIPE || errno == ECONNRESET || errno == ECONNABORTED))) {
    watchdog_.report_departure(flow.peer);
  }
  if (result < 0) {
    const std::string cause = errno_text(errno);
    fail("the connection to {} failed: {}", world_.name_of(flow.peer), cause);
  }
  const size_t of_signature = std::min<size_t>(result, flow.signature_left);
  flow.signature_left -= of_signature;
  flow.data += result - of_signature;
  flow.data_left -= result - of_signature;
  return true;
}

}  // namespace xrun::worker
