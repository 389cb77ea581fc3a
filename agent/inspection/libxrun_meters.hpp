#pragma once

#include "common/os/fd.hpp"
#include "rendezvous/status/status_messages.hpp"

namespace xrun {

// Holds libxrun's CallLogs open. A reading then takes one system call, and a rank's last waits
// outlive it.
class LibxrunMeters {
 public:
  // The process at the other end of each of libxrun's connections to the agent.
  using Clients = std::map<uint64_t, pid_t>;

  struct Reading {
    pid_t pid = 0;
    Duration waited{};  // since the last reading
  };

  explicit LibxrunMeters(std::string job_id) : job_id_(std::move(job_id)) {}

  // By rank.
  std::map<int, Reading> read(const Clients& clients);

 private:
  // Each xrun_init makes one connection, and soon afterwards one log.
  struct Client {
    pid_t pid = 0;
    uint64_t looks = 0;
    Fd log;
    int generation = 0;
    Duration waited{};
  };

  void find_log(Client& client);

  std::string job_id_;
  std::map<uint64_t, Client> clients_;
};

}  // namespace xrun
