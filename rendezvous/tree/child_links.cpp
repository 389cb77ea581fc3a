#include "rendezvous/tree/child_links.hpp"

#include "rendezvous/protocol/job_messages.hpp"
#include "rendezvous/protocol/silence.hpp"
#include "rendezvous/tree/batcher.hpp"

namespace xrun {

ChildLinks::ChildLinks(TreeShape tree, Handlers handlers)
    : tree_(tree), handlers_(std::move(handlers)) {}

void ChildLinks::add(AgentId child, std::unique_ptr<Link> link) {
  link->receive(
      [this, child](Frame frame) {
        if (frame.type != SubtreeDone::type)
          return unpack(std::move(frame), std::bind_front(std::cref(handlers_.on_frame), child));
        children_.erase(child);
        handlers_.on_fewer();
      },
      [this, child](const std::string& reason) {
        const AgentLost lost{child, reason, children_.at(child).link->how_it_ended()};
        children_.erase(child);
        handlers_.on_frame(child, encode(lost));
        handlers_.on_fewer();
      });
  link->on_beat([this, child, told = false](Duration silence) mutable {
    const bool is_long = silence >= ChildSilent::after;
    if (std::exchange(told, is_long) || !is_long) return;
    handlers_.on_frame(child, encode(ChildSilent{child}));
  });
  children_[child].link = std::move(link);
}

void ChildLinks::broadcast(const Frame& frame) {
  if (children_.empty()) return;
  const SharedFrame shared = share_frame(frame);
  for (auto& [number, child] : children_) child.link->send(shared);
}

void ChildLinks::send_toward(AgentId agent, const Frame& frame) {
  // An orphan that was adopted here is met before its first parent is.
  for (; agent > AgentId::root; agent = tree_.parent_of(agent)) {
    const auto child = children_.find(agent);
    if (child != children_.end()) return child->second.link->send(frame);
  }
}

void ChildLinks::return_credit(AgentId child, int64_t cost) {
  const auto found = children_.find(child);
  if (found == children_.end()) return;
  int64_t& owed = found->second.credit_owed;
  owed += cost;
  if (owed >= output_window / 4) found->second.link->send(encode(Credit{std::exchange(owed, 0)}));
}

}  // namespace xrun
