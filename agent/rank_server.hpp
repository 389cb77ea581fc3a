#pragma once

#include "rendezvous/net/acceptor.hpp"
#include "rendezvous/net/link.hpp"
#include "rendezvous/store/node_rendezvous.hpp"

namespace xrun {

// The local socket through which libxrun reaches the node's rendezvous, and a rank of xrun.run its
// driver. Other users are turned away.
class RankServer {
 public:
  RankServer(const EventLoop& loop, Welcome welcome, int node, const std::vector<int>& local_ranks,
             int children, SendFrame to_parent, std::function<void(int rank)> on_join,
             Callback on_out_of_descriptors);

  const std::string& socket_name() const { return socket_name_; }
  std::map<RankSessions::Id, pid_t> client_processes() const;
  NodeRendezvous& rendezvous() { return rendezvous_; }
  // For a frame that was routed to this node. False if it is somebody else's.
  bool deliver(const Frame& frame);

 private:
  void admit(Fd socket);
  void receive(RankSessions::Id id, const Frame& frame);

  EventLoop loop_;
  std::string socket_name_;
  int attempt_;
  int node_;
  SendFrame to_parent_;
  NodeRendezvous rendezvous_;
  std::map<RankSessions::Id, Link> clients_;
  RankSessions::Id last_client_ = 0;
  Acceptor acceptor_;
};

}  // namespace xrun
