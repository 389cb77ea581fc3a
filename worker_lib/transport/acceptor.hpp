#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "worker_lib/transport/socket.hpp"

namespace xrun::worker {

// What a connection between two ranks is for. The caller sends the job's token, and then this.
struct Line {
  // A probe carries nothing but the one byte which says that the communicator is finalized.
  enum class Purpose : int32_t { probe, memory, collectives, messages };

  uint64_t communicator = 0;
  Purpose purpose = Purpose::probe;
  int32_t caller = 0;

  auto operator<=>(const Line&) const = default;
};

// Keeps the connections that other ranks have made to this one, until a call needs them. Once it is
// open, any thread may use it. Nothing here waits.
class Acceptor {
 public:
  Acceptor();
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;
  ~Acceptor();

  // `prepare` is given each connection that comes through it.
  void add_listener(Fd listener, void (*prepare)(int socket));
  void open(std::string token) { token_ = std::move(token); }

  // Readable when somebody may have dialled.
  int bell() const { return epoll_.get(); }
  // Null if it has not come yet.
  Socket take(const Line& line);
  // By caller.
  std::map<int, Socket> take_all(uint64_t communicator, Line::Purpose purpose);
  bool has_unknown_callers();
  // Hangs up on that communicator's callers. From now on a thread does so, since the program may
  // not make another call for long.
  void retire(uint64_t communicator);

 private:
  struct Listener {
    Socket socket;
    void (*prepare)(int socket);
  };
  struct Caller {
    Socket socket;
    std::string received;
  };

  void watch(const Socket& socket, int change);
  void accept_callers();
  void read_introduction(Caller& caller);
  void accept_in_background();

  std::string token_;
  Fd epoll_;
  std::vector<Listener> listeners_;

  std::mutex mutex_;
  std::deque<Caller> callers_;  // who have yet to say who they are
  std::map<Line, Socket> unanswered_;
  std::set<uint64_t> retired_;
  Fd stop_;
  std::thread thread_;
};

}  // namespace xrun::worker
