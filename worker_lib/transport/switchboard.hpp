#pragma once

#include <map>
#include <mutex>

#include "worker_lib/core/watchdog.hpp"
#include "worker_lib/transport/acceptor.hpp"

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
  using Purpose = Line::Purpose;

  explicit Switchboard(const World& job) : job_(job) {}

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
  std::map<int, Socket> answer_all(const World& world, Purpose purpose) {
    return acceptor_.take_all(world.id, purpose);
  }
  // Readable when somebody may have dialled.
  int bell() const { return acceptor_.bell(); }
  // For a peer that has no line to this rank; to be asked about once a slice. Whatever it dialled
  // before it left can be answered by then.
  bool has_left(const World& world, int peer);
  // For a communicator that this rank has finalized, while others from its xrun_init live on.
  void retire(const World& world);
  // Whether that is why the rank is missed. It waits a moment for the answer.
  bool has_retired(int job_rank, uint64_t communicator);

 private:
  struct Address {
    int port = 0;
    std::string socket_name;

    static auto fields(auto& m) { return std::tie(m.port, m.socket_name); }
  };
  // A connection that ends when the peer does, or when it finalizes the communicator.
  struct Probe {
    Socket socket;
    bool is_introduced = false;
    std::optional<Clock::time_point> gone_at;
  };

  bool is_remote(int job_rank) const { return groups_.map.node_of(job_rank) != groups_.node; }
  const IpAddress& host_address_of(int job_rank) const;
  const Address& address_of(int job_rank);
  Socket begin_connect(int job_rank);
  bool introduce(int socket, const Line& line) const;
  bool listens(int job_rank);

  const World& job_;
  Place groups_;
  std::string token_;
  std::string key_prefix_;
  size_t segment_override_ = 0;
  Address own_;
  Acceptor acceptor_;

  std::mutex mutex_;
  std::map<int, Address> addresses_;                 // by the job's rank
  std::map<uint64_t, std::map<int, Probe>> probes_;  // by communicator, and then likewise
};

}  // namespace xrun::worker
