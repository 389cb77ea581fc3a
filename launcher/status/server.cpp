#include "launcher/status/server.hpp"

#include "common/error.hpp"
#include "common/net/socket.hpp"

namespace xrun {

StatusServer::StatusServer(const EventLoop& loop, const std::string& job_id,
                           const std::string& scheduler_job, OnRequest on_request,
                           OnFollower on_follower)
    : loop_(loop),
      on_request_(std::move(on_request)),
      on_follower_(std::move(on_follower)),
      acceptor_(loop, listen_local(status_socket_name(getpid(), job_id, scheduler_job)),
                [this](Fd socket) { admit(std::move(socket)); }) {}

void StatusServer::admit(Fd socket) {
  if (!peer_is_same_user(socket.get())) return;
  if (callers_.size() == most_callers) callers_.erase(callers_.begin());  // the oldest
  const uint64_t id = ++last_caller_;
  const auto reply = [this, id](const Frame& frame) {
    if (const auto caller = callers_.find(id); caller != callers_.end())
      caller->second->send(frame);
  };
  callers_[id] = std::make_unique<Link>(loop_, std::move(socket));
  callers_[id]->receive(
      [this, id, reply, has_asked = false](const Frame& frame) mutable {
        if (std::exchange(has_asked, true)) reject_unexpected(frame);
        if (frame.type != FollowRequest::type)
          return on_request_(decode<StatusRequest>(frame), reply);
        const auto request = decode<FollowRequest>(frame);
        on_follower_(std::move(callers_.extract(id).mapped()), request);
      },
      [this, id](const std::string&) { callers_.erase(id); });
}

}  // namespace xrun
