#pragma once

#include <poll.h>

#include <atomic>
#include <list>

#include "worker_lib/transport/flow.hpp"
#include "worker_lib/transport/switchboard.hpp"

namespace xrun::worker {

// A send or a receive that has been posted.
struct Message {
  explicit Message(Call its_call) : call(std::move(its_call)) {}

  bool is_send() const { return call.signature.kind == Kind::send; }
  int peer() const { return call.signature.root; }

  Call call;
  std::atomic<bool> is_done = false;
  uint64_t reads = 0;  // that have filled a receive so far
};

// A communicator's messages on their way. Each direction between two ranks has a connection of its
// own: the sender dials, so a small send needs nothing of the receiver, and closing never discards
// what was sent. Nothing here waits, and one thread uses it at a time.
class MessageQueues {
 public:
  struct Undelivered {
    Signature send;
    int bytes = 0;

    bool operator==(const Undelivered&) const = default;
  };

  MessageQueues(const World& world, Switchboard& switchboard)
      : world_(world), switchboard_(switchboard) {}

  bool can_send_to(int peer) const { return outgoing_.contains(peer); }
  void add_connection(int peer, Socket socket) { outgoing_[peer].socket = std::move(socket); }
  // A send needs a connection.
  void post(const std::shared_ptr<Message>& message);

  // Moves what can be moved, and says whether anything has. Throws a mismatch, and the departure of
  // a rank that a send is for or that was in mid-message.
  bool advance();
  bool is_idle() const;
  // What advance() waits for.
  std::vector<pollfd> descriptors() const;
  std::vector<std::shared_ptr<Message>> unfinished_sends() const;
  // The last send to some rank that is still there, if this node's kernel has yet to pass it on.
  std::optional<Undelivered> undelivered_send() const;
  // For when no receive will follow.
  void discard_incoming();
  // Whether the receive waits only for ranks that have left. To be asked about once a slice.
  bool is_hopeless(const Message& receive);
  // Goes up while the message moves, or the sends ahead of it do.
  uint64_t progress_of(const Message& message) const {
    return message.is_send() ? outgoing_.at(message.peer()).writes : message.reads;
  }
  // -1 without one.
  int socket_for(const Message& message) const;
  // Adds a line for each peer, and one for receives from any rank.
  void tally(std::vector<CallLog::Line>& lines) const;

 private:
  struct Outgoing {
    Socket socket;
    std::deque<std::shared_ptr<Message>> queue;
    Flow flow;  // of the first
    uint32_t posted = 0;
    uint64_t writes = 0;
  };
  // One that came before its receive, and stood in the way of one with another tag.
  struct EarlyMessage {
    int source = 0;
    Signature signature;
    std::unique_ptr<char[]> data;
  };
  struct Incoming {
    Socket socket;
    bool has_ended = false;
    uint32_t arrived = 0;
    Flow flow;
    // Once the signature is in, one of these takes the data.
    std::shared_ptr<Message> receive;
    std::unique_ptr<char[]> early_data;
  };

  void answer_callers();
  bool send_some(int peer, Outgoing& line);
  bool receive_some(int peer, Incoming& line);
  void begin_data(int peer, Incoming& line);
  void end_data(int peer, Incoming& line);
  bool is_read(int peer, const Incoming& line) const;
  bool awaits_a_caller() const;
  std::shared_ptr<Message> take_receive(int source, const Signature& sent);
  void accept(Message& receive, int source, const Signature& sent) const;
  bool has_left(int peer);

  const World& world_;
  Switchboard& switchboard_;
  std::map<int, Outgoing> outgoing_;
  std::map<int, Incoming> incoming_;
  // Both with the oldest first.
  std::list<std::shared_ptr<Message>> unmatched_receives_;
  std::list<EarlyMessage> early_;
};

}  // namespace xrun::worker
