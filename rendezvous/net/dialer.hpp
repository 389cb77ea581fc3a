#pragma once

#include <list>

#include "rendezvous/net/signed_call.hpp"
#include "rendezvous/protocol/wireup_messages.hpp"

namespace xrun {

// Tries all of a peer's addresses. One counts only when its answer proves job and peer.
class Dialer {
 public:
  enum class Goal {
    first_link,     // they race, with TLS
    every_address,  // they race, with a signed probe
    first_answer,   // to a signed question; they take turns, so that the peer sees few calls
  };

  struct Result {
    std::unique_ptr<Link> link;        // for Goal::first_link
    std::unique_ptr<SignedCall> call;  // for Goal::first_answer, on which more answers may come
    Frame answer;
    std::vector<IpAddress> proved;
    std::string failure;        // if none was proved: what happened at each address
    bool was_accepted = false;  // something listens there
    bool has_other_key = false;
  };
  // Called once, from the loop. May destroy the dialer.
  using OnDone = std::function<void(Result)>;

  // A `timeout` of 0 is none. Only Goal::first_answer takes a question, which only the peer may be
  // able to answer.
  Dialer(const EventLoop& loop, JobKey& key, const Contact& peer, Goal goal, Duration timeout,
         OnDone on_done, std::optional<Frame> question = std::nullopt);

 private:
  struct Attempt {
    IpAddress address;
    bool has_begun = false;
    std::optional<WatchedFd> connecting;
    std::unique_ptr<Link> link;
    std::unique_ptr<SignedCall> call;
    std::string failure;

    bool is_accepted() const { return link || call; }
    bool under_way() const { return connecting || is_accepted(); }
  };

  bool begin(Attempt& attempt);
  void begin_next();
  void await(Duration timeout);
  void connected(Attempt& attempt);
  void answered(Attempt& attempt, const Frame& frame);
  void abandon(Attempt& attempt, const std::string& why);
  void drop_unanswered();
  void finish_if_settled();
  void finish();

  EventLoop loop_;
  JobKey& key_;
  int node_;
  int port_;
  Goal goal_;
  Frame question_;
  OnDone on_done_;
  std::list<Attempt> attempts_;
  Result result_;
  Timer deadline_;
  Timer next_turn_;
};

}  // namespace xrun
