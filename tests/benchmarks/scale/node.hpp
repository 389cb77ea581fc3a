#pragma once

#include "benchmarks/scale/network.hpp"
#include "benchmarks/scale/ranks.hpp"
#include "rendezvous/tree/tree_node.hpp"

namespace xrun::simulation {

// What a host with so many GPUs and three networks would say of itself.
CheckIn describe_host(int node, int gpus);

// An agent's own TreeNode, with models of its sockets, its host and its ranks.
class Node : public Party {
 public:
  // One machine cannot hold a copy of the job's tables for every node. A node that is not `whole`
  // passes them on unread; it sends what a whole one would.
  Node(Network& network, const Ticket& ticket, int number, int ranks, bool whole);

  void start() { tree_.registrant().begin(describe_host(number_, ranks_per_node_)); }
  // Its links close, as when it is killed.
  void vanish();
  // Null between attempts, and when it has gone.
  Ranks* ranks() { return ranks_ && !has_gone_ ? &*ranks_ : nullptr; }
  // Lets the time between two batches pass. False if none were being held.
  bool end_batch_pause();

  void accept(int caller) override;
  void receive(int sender, const FramePointer& frame) override;
  void hung_up(int peer) override;
  void receive_signed(int sender, const SignedMessage& message) override;

 private:
  Registrant::Effects registration_effects();
  TreeNode::Effects tree_effects();
  void from_parent(const FramePointer& frame);
  void broadcast(const Frame& frame);

  Network& network_;
  int number_;
  int ranks_per_node_;
  bool whole_;
  bool has_gone_ = false;
  std::optional<int> parent_;
  Children children_;
  TreeNode tree_;
  std::optional<Ranks> ranks_;
  std::function<void()> after_batch_pause_;
  // While the tree node reads a frame: what it was shown, and what came.
  std::pair<const Frame*, FramePointer> passing_;
};

}  // namespace xrun::simulation
