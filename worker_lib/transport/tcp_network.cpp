#include "worker_lib/transport/tcp_network.hpp"

#include "worker_lib/transport/reachability.hpp"
#include "worker_lib/transport/wait.hpp"

namespace xrun::worker {

// The higher rank dials.
void TcpNetwork::connect(std::span<const int> peers) {
  constexpr auto purpose = Switchboard::Purpose::collectives;
  for (const bool dials : {true, false}) {
    for (const int peer : peers) {
      if (peer == nobody || (peer < world_.rank) != dials || connections_.contains(peer)) continue;
      Socket socket = dials ? switchboard_.dial(watchdog_, peer, purpose)
                            : switchboard_.answer(watchdog_, peer, purpose);
      if (!socket) watchdog_.report_departure(peer);
      const std::lock_guard lock(adding_);
      connections_[peer] = std::move(socket);
    }
  }
}

std::optional<int> TcpNetwork::departed_peer() const {
  const std::lock_guard lock(adding_);
  for (const auto& [peer, socket] : connections_) {
    pollfd closed{socket->get(), POLLRDHUP, 0};
    if (poll(&closed, 1, 0) > 0) return peer;
  }
  return std::nullopt;
}

Flow TcpNetwork::flow_with(int peer, const char* data, size_t bytes) const {
  if (peer == nobody) return {};
  return {peer,
          connections_.at(peer)->get(),
          watchdog_.call(),
          sizeof(Signature),
          const_cast<char*>(data),
          bytes};
}

bool TcpNetwork::has_moved(const Flow& flow, Flow::Progress progress) const {
  if (progress == Flow::Progress::peer_closed) watchdog_.report_departure(flow.peer);
  return progress == Flow::Progress::some;
}

// Sending runs ahead, while what arrives is consumed a piece at a time.
void TcpNetwork::send_receive(const Send& send, const Receive& receive) {
  connect(std::array{send.to, receive.from});
  size_t consumed = 0;
  const auto next_piece = [&] { return std::min(Consumer::piece_bytes, receive.bytes - consumed); };
  const auto consume_piece = [&] {
    receive.consumer->consume(receive.first_offset + consumed, piece_.get(), next_piece());
    consumed += next_piece();
  };
  Flow outgoing = flow_with(send.to, send.data, send.bytes);
  Flow incoming = receive.consumer != nullptr
                      ? flow_with(receive.from, piece_.get(), next_piece())
                      : flow_with(receive.from, receive.data, receive.bytes);

  std::map<int, Reachability> paths;
  for (std::optional<Wait> wait; !outgoing.done() || !incoming.done();) {
    const bool sent = has_moved(outgoing, outgoing.send_some(world_));
    const bool received = has_moved(incoming, incoming.receive_some(world_));
    if (received && incoming.signature_left == 0)
      watchdog_.compare(incoming.signature, incoming.peer);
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
    if (!wait) wait.emplace(watchdog_, Wait::socket_spins);
    if (wait->pause()) continue;
    pollfd sockets[] = {{outgoing.done() ? -1 : outgoing.socket, POLLOUT, 0},
                        {incoming.done() ? -1 : incoming.socket, POLLIN, 0}};
    if (wait->sleep_on(sockets, incoming.done() ? outgoing.peer : incoming.peer)) continue;
    // On all of them, since an earlier send that never arrives can be what holds this up.
    for (const auto& [peer, socket] : connections_) paths[peer].check(world_, socket->get(), peer);
  }
  // Only now, since the consumer may overwrite the bytes that were being sent.
  if (receive.consumer != nullptr) consume_piece();
}

}  // namespace xrun::worker
