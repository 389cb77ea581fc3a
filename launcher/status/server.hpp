#pragma once

#include "launcher/status/messages.hpp"
#include "rendezvous/net/acceptor.hpp"
#include "rendezvous/net/link.hpp"

namespace xrun {

// Takes one request from each caller who is this user, or hands on a caller who follows the job.
class StatusServer {
 public:
  // The reply may come later, even after the caller has gone.
  using Reply = std::function<void(const Frame&)>;
  using OnRequest = std::function<void(const StatusRequest&, Reply)>;
  using OnFollower = std::function<void(std::unique_ptr<Link>, const FollowRequest&)>;

  StatusServer(const EventLoop& loop, const std::string& job_id, const std::string& scheduler_job,
               OnRequest on_request, OnFollower on_follower);

 private:
  static constexpr size_t most_callers = 16;

  void admit(Fd socket);

  EventLoop loop_;
  OnRequest on_request_;
  OnFollower on_follower_;
  std::map<uint64_t, std::unique_ptr<Link>> callers_;
  uint64_t last_caller_ = 0;
  Acceptor acceptor_;
};

}  // namespace xrun
