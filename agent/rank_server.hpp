#pragma once

#include "rendezvous/net/acceptor.hpp"
#include "rendezvous/net/link.hpp"
#include "rendezvous/store/node_store.hpp"

namespace xrun {

// The local socket through which libxrun reaches the node's store. Other users are turned away.
class RankServer {
 public:
  RankServer(const EventLoop& loop, Welcome welcome, int node, const std::vector<int>& local_ranks,
             int children, std::function<void(const Frame&)> to_parent,
             Callback on_out_of_descriptors);

  const std::string& socket_name() const { return socket_name_; }
  NodeStore& store() { return store_; }

 private:
  void admit(Fd socket);

  EventLoop loop_;
  std::string socket_name_;
  NodeStore store_;
  std::map<NodeStore::ClientId, Link> clients_;
  NodeStore::ClientId last_client_ = 0;
  Acceptor acceptor_;
};

}  // namespace xrun
