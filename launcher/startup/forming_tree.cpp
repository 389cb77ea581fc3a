#include "launcher/startup/forming_tree.hpp"

#include <utility>

namespace xrun {

FormingTree::FormingTree(TreeShape shape)
    : shape_(shape), nodes_(shape.nodes), remaining_(shape.nodes) {
  for (int node = 0; node < shape.nodes; ++node) nodes_[node].parent = shape.parent_of(node);
}

int FormingTree::top_of(int node) const {
  while (parent_of(node) != root_node) node = parent_of(node);
  return node;
}

std::vector<int> FormingTree::children_of(int node) const {
  std::vector<int> children;
  for (int i = 0; i < shape_.child_count(node); ++i) {
    const int child = shape_.first_child(node) + i;
    if (parent_of(child) == node && !is_left_out(child)) children.push_back(child);
  }
  return children;
}

void FormingTree::note_call(int node) {
  if (!std::exchange(nodes_[node].has_called, true)) ++calls_;
}

void FormingTree::note_check_in(int node) {
  note_call(node);
  change(node, [](Node& each) { each.has_checked_in = true; });
}

void FormingTree::hang_from_root(int node) {
  change(node, [](Node& each) {
    each.parent = root_node;
    each.is_linked_to_root = true;
  });
}

void FormingTree::leave_out(int node) {
  for (const int child : children_of(node))
    change(child, [](Node& each) { each.parent = root_node; });
  change(node, [](Node& each) { each.is_left_out = true; });
  --remaining_;
}

void FormingTree::change(int node, const std::function<void(Node&)>& how) {
  in_place_ -= is_in_place(node) ? 1 : 0;
  how(nodes_[node]);
  in_place_ += is_in_place(node) ? 1 : 0;
}

bool FormingTree::is_in_place(int number) const {
  const Node& node = nodes_[number];
  return node.has_checked_in && !node.is_left_out &&
         (node.parent != root_node || node.is_linked_to_root);
}

std::vector<int> FormingTree::remaining() const {
  std::vector<int> numbers;
  for (int node = 0; node < shape_.nodes; ++node) {
    if (!is_left_out(node)) numbers.push_back(node);
  }
  return numbers;
}

std::vector<int> FormingTree::first_to_lack(const std::function<bool(int node)>& has_done) const {
  std::vector<int> first;
  std::vector<bool> is_held_up(shape_.nodes);
  for (const int node : remaining()) {  // parents come first
    const bool is_excused = parent_of(node) != root_node && is_held_up[parent_of(node)];
    is_held_up[node] = is_excused || !has_done(node);
    if (is_held_up[node] && !is_excused) first.push_back(node);
  }
  return first;
}

}  // namespace xrun
