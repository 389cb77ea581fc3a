#pragma once

#include <list>

#include "rendezvous/net/link.hpp"
#include "rendezvous/protocol/wireup_messages.hpp"

namespace xrun {

// Races all of a peer's addresses. One counts only when the handshake proves job and peer.
class Dialer {
 public:
  enum class Goal { first_link, every_address };

  struct Result {
    std::unique_ptr<Link> link;  // for Goal::first_link
    std::vector<IpAddress> proved;
    std::string failure;        // if none was proved: what happened at each address
    bool was_accepted = false;  // something listens there
    bool has_other_key = false;
  };
  // Called once, from the loop. May destroy the dialer.
  using OnDone = std::function<void(Result)>;

  // A `timeout` of 0 is none.
  Dialer(const EventLoop& loop, JobKey& key, const Contact& peer, Goal goal, Duration timeout,
         OnDone on_done);

 private:
  struct Attempt {
    IpAddress address;
    std::optional<WatchedFd> connecting;
    std::unique_ptr<Link> link;
    std::string failure;

    bool under_way() const { return connecting || link; }
  };

  void await(Duration timeout);
  void connected(Attempt& attempt);
  void greeted(Attempt& attempt, const Frame& frame);
  void abandon(Attempt& attempt, const std::string& why);
  void drop_unanswered();
  void finish_if_settled();
  void finish();

  EventLoop loop_;
  JobKey& key_;
  int node_;
  int port_;
  Goal goal_;
  OnDone on_done_;
  std::list<Attempt> attempts_;
  Result result_;
  Timer deadline_;
};

}  // namespace xrun
