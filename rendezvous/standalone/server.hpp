#pragma once

#include <unistd.h>

#include <memory>
#include <thread>

#include "common/net/socket.hpp"
#include "rendezvous/client/channel.hpp"
#include "rendezvous/standalone/rank_assigner.hpp"

namespace xrun::standalone {

struct ServerOptions {
  std::string address;
  std::string key_file;
  int ranks = 0;
  bool ends_with_first_world = false;
  std::function<void(const std::string&)> log = [](const std::string&) {};
};

// xrun-rendezvous: lets in callers that prove the key, and passes them to RankAssigner.
class Server {
 public:
  // Listens. Throws std::invalid_argument for what the user must correct.
  explicit Server(ServerOptions options);

  int port() const { return port_; }
  // Until `stop` is readable, or the first world has ended if so asked. False if that never met.
  bool serve(int stop);

 private:
  struct Caller {
    Channel channel;
    std::string nonce;
    Clock::time_point came = Clock::now();
    bool is_admitted = false;

    // Never blocks.
    void send(const Frame& frame);
  };

  void attend_ready_callers(const std::vector<pollfd>& sockets);
  bool attend(RankAssigner::Id id, Caller& caller);
  bool admit(RankAssigner::Id id, Caller& caller, RankRequest request);
  bool accept_callers();

  ServerOptions options_;
  Fd listener_;
  int port_ = 0;
  std::string key_;
  std::map<RankAssigner::Id, Caller> callers_;
  size_t strangers_ = 0;
  RankAssigner::Id last_id_ = 0;
  RankAssigner assigner_;
};

// Serves one world after another until it is destroyed.
class ServerThread {
 public:
  explicit ServerThread(ServerOptions options);
  ServerThread(const ServerThread&) = delete;
  ServerThread& operator=(const ServerThread&) = delete;
  ~ServerThread();

  int port() const { return server_->port(); }

 private:
  pid_t process_ = getpid();
  std::unique_ptr<Server> server_;
  Pipe stop_ = make_pipe();
  std::unique_ptr<std::thread> thread_;
};

}  // namespace xrun::standalone
