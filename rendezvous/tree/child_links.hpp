#pragma once

#include <map>

#include "rendezvous/net/link.hpp"
#include "rendezvous/protocol/tree_shape.hpp"

namespace xrun {

// The links from one node of the tree, or its root, down to its children.
class ChildLinks {
 public:
  struct Handlers {
    // A link that closes before its subtree is done shows as an AgentLost from that child.
    std::function<void(AgentId child, Frame)> on_frame;
    Callback on_fewer;
  };

  ChildLinks(TreeShape tree, Handlers handlers);

  void add(AgentId child, std::unique_ptr<Link> link);
  bool empty() const { return children_.empty(); }
  bool contains(AgentId child) const { return children_.contains(child); }
  void close(AgentId child) { children_.erase(child); }
  void close_all() { children_.clear(); }

  void broadcast(const Frame& frame);
  void send_toward(AgentId agent, const Frame& frame);
  // Output from the child that cost this much has moved on.
  void return_credit(AgentId child, int64_t cost);

 private:
  struct Child {
    std::unique_ptr<Link> link;
    int64_t credit_owed = 0;
  };

  TreeShape tree_;
  Handlers handlers_;
  std::map<AgentId, Child> children_;
};

}  // namespace xrun
