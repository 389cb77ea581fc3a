#pragma once

#include <functional>
#include <vector>

#include "rendezvous/protocol/tree_shape.hpp"

namespace xrun {

// Where each agent stands while the tree forms, as the root knows it.
class FormingTree {
 public:
  explicit FormingTree(TreeShape shape);

  const TreeShape& shape() const { return shape_; }
  // That of the shape, or else the root.
  int parent_of(int node) const { return nodes_[node].parent; }
  // The node's highest ancestor, or itself if it hangs from the root.
  int top_of(int node) const;
  std::vector<int> children_of(int node) const;

  void note_call(int node);
  void note_check_in(int node);
  // The root has a link to it.
  void hang_from_root(int node);
  // Its children are then awaited at the root.
  void leave_out(int node);

  bool has_called(int node) const { return nodes_[node].has_called; }
  bool is_linked_to_root(int node) const { return nodes_[node].is_linked_to_root; }
  bool is_left_out(int node) const { return nodes_[node].is_left_out; }
  // It has checked in, and the root does not know of any gap between it and its parent.
  bool is_in_place(int node) const;
  bool is_whole() const { return in_place_ == remaining_; }
  int calls() const { return calls_; }
  int count_remaining() const { return remaining_; }
  std::vector<int> remaining() const;

  // The nodes that have yet to do something, without those that cannot because an ancestor has not.
  std::vector<int> first_to_lack(const std::function<bool(int node)>& has_done) const;

 private:
  struct Node {
    int parent = root_node;
    bool has_called = false;
    bool has_checked_in = false;
    bool is_linked_to_root = false;
    bool is_left_out = false;
  };

  void change(int node, const std::function<void(Node&)>& how);

  TreeShape shape_;
  std::vector<Node> nodes_;
  int remaining_;
  int calls_ = 0;
  int in_place_ = 0;
};

}  // namespace xrun
