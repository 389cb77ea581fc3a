#include "benchmarks/scale/network.hpp"

#include <malloc.h>

#include <algorithm>
#include <ctime>
#include <utility>

namespace xrun::simulation {
namespace {

constexpr size_t bytes_per_read = 128 << 10;  // as in Link

int64_t heap_in_use() {
#if __GLIBC_PREREQ(2, 33)
  const auto heap = mallinfo2();
#else
  const auto heap = mallinfo();
#endif
  return static_cast<int64_t>(heap.uordblks) + static_cast<int64_t>(heap.hblkhd);
}

}  // namespace

double cpu_seconds_so_far() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

Network::Network(int nodes, bool encrypts) : encrypts_(encrypts), stations_(nodes + 1) {}

void Network::add(int node, Party& party, bool is_metered) {
  station(node).party = &party;
  station(node).is_metered = is_metered;
}

void Network::act(int node, const std::function<void()>& work) {
  Station& own = station(node);
  if (!own.is_metered) return work();
  const int64_t heap_before = heap_in_use() - heap_under_way_;
  const double cpu_before = cpu_seconds_so_far();
  work();
  own.cost.cpu_seconds += cpu_seconds_so_far() - cpu_before;
  own.heap_bytes += heap_in_use() - heap_under_way_ - heap_before;
  own.cost.heap_bytes = std::max(own.cost.heap_bytes, own.heap_bytes);
}

void Network::dial(int caller, int listener) {
  post(listener, {.sender = caller, .kind = Packet::Kind::opening});
  open_link(caller, listener, TlsSession::Role::client);
}

void Network::open_link(int node, int peer, TlsSession::Role role) {
  if (!station(node).is_metered && !station(peer).is_metered) return;
  auto tls = encrypts_ ? std::make_unique<TlsSession>(key_, role) : nullptr;
  flush(node, peer, station(node).links.try_emplace(peer, std::move(tls)).first->second);
}

void Network::hang_up(int node, int peer) {
  station(node).links.erase(peer);
  post(peer, {.sender = node, .kind = Packet::Kind::closing});
}

void Network::send(int sender, int receiver, const FramePointer& frame) {
  Station& own = station(sender);
  ++own.cost.frames_out;
  const auto link = own.links.find(receiver);
  if (link == own.links.end()) return post(receiver, {sender, frame});
  link->second.outgoing.push(*frame);
  flush(sender, receiver, link->second);
}

void Network::send(int sender, int receiver, Frame frame) {
  send(sender, receiver, std::make_shared<Frame>(std::move(frame)));
}

void Network::broadcast(int sender, const std::set<int>& receivers, const FramePointer& frame) {
  Station& own = station(sender);
  SharedFrame shared;
  for (const int receiver : receivers) {
    if (!own.is_metered) {
      send(sender, receiver, frame);
      continue;
    }
    if (!shared) shared = share_frame(*frame);
    ++own.cost.frames_out;
    LinkEnd& link = own.links.at(receiver);
    link.outgoing.push(shared);
    flush(sender, receiver, link);
  }
}

void Network::send_signed(int sender, int receiver, const SignedMessage& message) {
  std::string bytes = sign(key_, message);
  ++station(sender).cost.frames_out;
  station(sender).cost.bytes_out += std::ssize(bytes);
  post(receiver, {sender, nullptr, std::move(bytes), Packet::Kind::signed_message});
}

void Network::flush(int sender, int receiver, LinkEnd& link) {
  for (std::string_view bytes; !(bytes = link.outgoing.next_bytes()).empty();) {
    station(sender).cost.bytes_out += std::ssize(bytes);
    post(receiver, {sender, nullptr, std::string(bytes)});
    link.outgoing.mark_sent(bytes.size());
  }
}

// A sender's small writes run together, as they do in a socket that is slow to be read.
void Network::post(int receiver, Packet packet) {
  std::vector<Packet>& arriving = station(receiver).arriving;
  const auto room = [&] { return static_cast<int64_t>(arriving.capacity() * sizeof(Packet)); };
  const auto room_in_last = [&] { return static_cast<int64_t>(arriving.back().bytes.capacity()); };
  const auto is_stream = [](const Packet& each) {
    return each.kind == Packet::Kind::on_link && !each.frame;
  };
  if (!arriving.empty() && arriving.back().sender == packet.sender && is_stream(packet) &&
      is_stream(arriving.back()) && arriving.back().bytes.size() < bytes_per_read / 4) {
    heap_under_way_ -= room_in_last();
    arriving.back().bytes += packet.bytes;
  } else {
    heap_under_way_ -= room();
    arriving.push_back(std::move(packet));
    heap_under_way_ += room();
  }
  heap_under_way_ += room_in_last();
}

bool Network::run_round() {
  std::vector<std::pair<int, std::vector<Packet>>> due;
  for (int node = -1; node + 1 < std::ssize(stations_); ++node) {
    std::vector<Packet>& arriving = station(node).arriving;
    if (!arriving.empty()) due.emplace_back(node, std::exchange(arriving, {}));
  }
  for (auto& turn : due) {
    act(turn.first, [&] {
      for (const Packet& packet : turn.second) deliver(turn.first, packet);
    });
    turn.second.clear();
  }
  return !due.empty();
}

void Network::deliver(int node, const Packet& packet) {
  Station& own = station(node);
  switch (packet.kind) {
    case Packet::Kind::on_link:
      return packet.frame ? own.party->receive(packet.sender, packet.frame)
                          : read(node, packet.sender, packet.bytes);
    case Packet::Kind::opening:
      open_link(node, packet.sender, TlsSession::Role::server);
      return own.party->accept(packet.sender);
    case Packet::Kind::closing:
      own.links.erase(packet.sender);
      return own.party->hung_up(packet.sender);
    case Packet::Kind::signed_message: {
      ++own.cost.frames_in;
      own.cost.bytes_in += std::ssize(packet.bytes);
      std::string bytes = packet.bytes;
      const auto kind =
          node == root_node ? SignedMessage::Kind::question : SignedMessage::Kind::answer;
      return own.party->receive_signed(packet.sender, take_signed(key_, kind, bytes).value());
    }
  }
}

void Network::read(int node, int sender, std::string_view bytes) {
  Station& own = station(node);
  if (!own.links.contains(sender)) return;
  own.cost.bytes_in += std::ssize(bytes);
  LinkEnd& link = own.links.at(sender);
  if (link.tls) {
    link.tls->receive(bytes, [&](std::string_view plain) { link.decoder.feed(plain); });
    flush(node, sender, link);
  } else {
    link.decoder.feed(bytes);
  }
  while (own.links.contains(sender)) {
    std::optional<Frame> frame = link.decoder.next();
    if (!frame) return;
    ++own.cost.frames_in;
    own.party->receive(sender, std::make_shared<Frame>(std::move(*frame)));
  }
}

Cost Network::take_cost(int node) {
  Station& own = station(node);
  return std::exchange(own.cost, {.heap_bytes = own.heap_bytes});
}

void Children::close(int child) {
  if (forget(child)) network_.hang_up(parent_, child);
}

void Children::close_all() {
  while (!children_.empty()) close(*children_.begin());
}

void Children::broadcast(const FramePointer& frame) {
  network_.broadcast(parent_, children_, frame);
}

void Children::send_toward(AgentId agent, const Frame& frame) {
  int child = number_of(agent);
  while (child != root_node && !contains(child)) child = tree_.parent_of(child);
  if (child != root_node) network_.send(parent_, child, frame);
}

}  // namespace xrun::simulation
