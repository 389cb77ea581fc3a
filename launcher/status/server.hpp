#pragma once

#include "launcher/status/messages.hpp"
#include "rendezvous/net/acceptor.hpp"
#include "rendezvous/net/link.hpp"

namespace xrun {

// Takes one request from each caller who is this user.
class StatusServer {
 public:
  // The reply may come later, even after the caller has gone.
  using Reply = std::function<void(const Frame&)>;
  using OnRequest = std::function<void(const StatusRequest&, Reply)>;

  StatusServer(const EventLoop& loop, const std::string& job_id, const std::string& scheduler_job,
               OnRequest on_request);

 private:
  static constexpr size_t most_callers = 16;

  void admit(Fd socket);

  EventLoop loop_;
  OnRequest on_request_;
  std::map<uint64_t, Link> callers_;
  uint64_t last_caller_ = 0;
  Acceptor acceptor_;
};

}  // namespace xrun
