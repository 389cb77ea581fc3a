#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "worker_lib/core/watchdog.hpp"
#include "worker_lib/transport/socket.hpp"

namespace xrun::worker {

// Replaces BBR, which spaces out a collective's bursts and so costs it 3 to 10%. Any other
// congestion control is the site's choice for its network, and stays.
void avoid_pacing(int socket);

// Sleeps until the socket to that peer is ready.
void await_socket(const Watchdog& watchdog, int socket, short event, int peer);

// Connects two ranks when they first need it, for all communicators from one xrun_init. Each rank
// listens, and dialling succeeds before the other answers, so nobody waits in a cycle. Peers are
// ranks of the watchdog's world. Once it is open, any thread may use it.
class Switchboard {
 public:
  enum class Purpose : int32_t { probe, memory, collectives, messages };

  explicit Switchboard(const World& job);

  // `groups` share memory, and talk over Unix sockets. Gives the rank's address, which has no port
  // if none is free and the rank leads no group.
  std::string listen(const Place& groups);
  // Each rank's address is in the store, at the prefix and its number.
  void open(std::string token, std::string key_prefix, size_t segment_override);

  const Place& groups() const { return groups_; }
  // Rank 0's, which holds for all.
  size_t segment_override() const { return segment_override_; }

  // Null if the peer has left.
  Socket dial(const Watchdog& watchdog, int peer, Purpose purpose);
  // Waits for the peer to dial.
  Socket answer(const Watchdog& watchdog, int peer, Purpose purpose);
  // Those that have dialled so far, by rank.
  std::map<int, Socket> answer_all(const World& world, Purpose purpose);
  // Readable when somebody may have dialled.
  int bell() const { return epoll_.get(); }
  // For a peer that has no line to this rank; to be asked about once a slice. Whatever it dialled
  // before it left can be answered by then.
  bool has_left(const World& world, int peer);

 private:
  // A caller sends the token, and then this.
  struct Line {
    uint64_t communicator = 0;
    Purpose purpose = Purpose::probe;
    int32_t caller = 0;

    auto operator<=>(const Line&) const = default;
  };
  struct Address {
    int port = 0;
    std::string socket_name;

    static auto fields(auto& m) { return std::tie(m.port, m.socket_name); }
  };
  struct Caller {
    Socket socket;
    std::string received;
  };
  // A connection that carries nothing, and that the kernel ends when the peer does.
  struct Probe {
    Socket socket;
    bool is_introduced = false;
    std::optional<Clock::time_point> refused_at;
  };

  bool is_remote(int job_rank) const { return groups_.map.node_of(job_rank) != groups_.node; }
  const IpAddress& host_address_of(int job_rank) const;
  const Address& address_of(int job_rank);
  Socket begin_connect(int job_rank);
  bool introduce(int socket, const Line& line) const;
  void watch(const Socket& socket, int change);
  Socket take(const Line& line);
  void accept_callers();
  void read_introduction(Caller& caller);

  const World& job_;
  Place groups_;
  std::string token_;
  std::string key_prefix_;
  size_t segment_override_ = 0;
  Address own_;
  Fd epoll_;
  Socket tcp_listener_;
  Socket local_listener_;

  std::mutex mutex_;
  std::map<int, Address> addresses_;  // by the job's rank, as are the probes
  std::map<int, Probe> probes_;
  std::deque<Caller> callers_;  // who have yet to say who they are
  std::map<Line, Socket> unanswered_;
};

}  // namespace xrun::worker
