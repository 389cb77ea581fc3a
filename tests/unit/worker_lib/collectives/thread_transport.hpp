// A transport among threads, with no socket or file.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <stdexcept>
#include <thread>

#include "worker_lib/collectives/host_route.hpp"

namespace thread_transport {

using namespace xrun;
using namespace xrun::worker;

// What the threads share.
struct Fabric {
  struct Message {
    Signature signature;
    std::string bytes;
  };
  struct alignas(cache_line) Line {
    char bytes[cache_line];
  };

  // Wakes the others, and ends early if one of them fails.
  void await(std::unique_lock<std::mutex>& lock, const std::function<bool()>& done) {
    changed.notify_all();
    changed.wait_for(lock, std::chrono::seconds(60), [&] { return done() || !error.empty(); });
    if (!done()) throw std::runtime_error("a wait did not end");
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::map<int, std::vector<Line>> memory;                    // by node
  std::map<std::pair<int, int>, std::deque<Message>> queues;  // by sender and receiver
  std::string error;                                          // the first
};

class ThreadTransport final : public Transport, SharedSlots, PointToPoint {
 public:
  ThreadTransport(Fabric& fabric, const RankMap& map, int rank, const TransportNeeds& needs)
      : SharedSlots(needs.slots, map.local_rank(rank)),
        fabric_(fabric),
        map_(map),
        rank_(rank),
        node_(map.node_of(rank)),
        neighbours_(needs.neighbours) {
    const std::lock_guard lock(fabric.mutex);
    fabric.memory[node_].resize(needs.slots.total_bytes() / cache_line);
    memory_ = reinterpret_cast<char*>(fabric.memory[node_].data());
  }

  const RankMap& map() const override { return map_; }
  int rank() const override { return rank_; }
  void begin(const Signature& call) override { call_ = call; }
  void report_other_count(int, size_t, size_t) const override {
    throw std::runtime_error("counts differ");
  }
  SharedSlots& slots() override { return *this; }
  PointToPoint& network() override { return *this; }

 private:
  void step() override {
    std::unique_lock lock(fabric_.mutex);
    header(me(), ++step_).signature = call_;
    header(me(), step_).step = step_;
    for (int peer = 0; peer < ranks(); ++peer) {
      fabric_.await(lock, [&] { return header(peer, step_).step == step_; });
      compare(header(peer, step_).signature);
    }
  }

  // The bytes to send must stay as they are until the last piece is consumed.
  void send_receive(const Send& send, const Receive& receive) override {
    const std::string sent(send.data, send.bytes);
    const std::string received = swap_messages(send.to, sent, receive.from);
    if (received.size() != receive.bytes) throw std::runtime_error("sizes differ");
    if (receive.consumer == nullptr)
      return copy_bytes(receive.data, received.data(), receive.bytes);
    for (size_t done = 0; done < receive.bytes; done += Consumer::piece_bytes) {
      if (sent != std::string_view(send.data, send.bytes)) {
        throw std::runtime_error("bytes were overwritten while they were sent");
      }
      receive.consumer->consume(receive.first_offset + done, &received[done],
                                std::min(Consumer::piece_bytes, receive.bytes - done));
    }
  }

  std::string swap_messages(int to, const std::string& sent, int from) {
    const bool may_dial =
        call_.kind == Kind::alltoall || call_.kind == Kind::alltoallv || call_.kind == Kind::group;
    for (const int peer : {to, from}) {
      if (peer != nobody && !may_dial && std::ranges::count(neighbours_, peer) == 0)
        throw std::runtime_error("there is no such connection");
    }
    std::unique_lock lock(fabric_.mutex);
    if (to != nobody) fabric_.queues[{rank_, to}].push_back({call_, sent});
    std::deque<Fabric::Message>& queue = fabric_.queues[{from, rank_}];
    fabric_.await(lock, [&] { return from == nobody || !queue.empty(); });
    if (from == nobody) return {};
    Fabric::Message message = std::move(queue.front());
    queue.pop_front();
    compare(message.signature);
    return std::move(message.bytes);
  }

  void compare(const Signature& theirs) const {
    if (theirs != call_) throw std::runtime_error("signatures differ");
  }

  Fabric& fabric_;
  const RankMap& map_;
  int rank_;
  int node_;
  std::vector<int> neighbours_;
  Signature call_;
};

// Runs `body` on a thread for each rank. Gives the first error, or an empty string.
inline std::string run_ranks(const RankMap& map, size_t segment_override,
                             const std::function<void(HostRoute&, int rank)>& body) {
  Fabric fabric;
  std::vector<std::thread> threads;
  threads.reserve(map.size());
  for (int rank = 0; rank < map.size(); ++rank) {
    threads.emplace_back([&, rank] {
      try {
        ThreadTransport transport(fabric, map, rank, HostRoute::needs(map, rank, segment_override));
        HostRoute route(transport);
        body(route, rank);
      } catch (const std::exception& error) {
        const std::lock_guard lock(fabric.mutex);
        if (fabric.error.empty()) fabric.error = error.what();
        fabric.changed.notify_all();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  return fabric.error;
}

}  // namespace thread_transport
