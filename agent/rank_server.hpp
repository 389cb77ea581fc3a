#pragma once

#include "rendezvous/net/acceptor.hpp"
#include "rendezvous/net/link.hpp"
#include "rendezvous/store/node_rendezvous.hpp"

namespace xrun {

// The local socket through which libxrun reaches the node's rendezvous. Other users are turned
// away.
class RankServer {
 public:
  RankServer(const EventLoop& loop, Welcome welcome, int node, const std::vector<int>& local_ranks,
             int children, SendFrame to_parent, std::function<void(int rank)> on_join,
             Callback on_out_of_descriptors);

  const std::string& socket_name() const { return socket_name_; }
  bool has_clients() const { return !clients_.empty(); }
  NodeRendezvous& rendezvous() { return rendezvous_; }

 private:
  void admit(Fd socket);

  EventLoop loop_;
  std::string socket_name_;
  NodeRendezvous rendezvous_;
  std::map<RankSessions::Id, Link> clients_;
  RankSessions::Id last_client_ = 0;
  Acceptor acceptor_;
};

}  // namespace xrun
