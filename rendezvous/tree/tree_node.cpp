#include "rendezvous/tree/tree_node.hpp"

#include <algorithm>
#include <csignal>
#include <map>
#include <span>
#include <utility>

#include "rendezvous/protocol/silence.hpp"
#include "rendezvous/status/status_messages.hpp"

namespace xrun {
namespace {

bool is_news_of_agent(const Frame& frame) {
  return frame.type == AgentLost::type || frame.type == AgentSignalled::type;
}

bool is_of_wireup(const Frame& frame) {
  return frame.type == CheckIn::type || frame.type == ProbeReport::type ||
         frame.type == StartFault::type;
}

// The rest would make no sense to a root that has missed part of the attempt.
bool is_for_adopter(const Frame& frame) {
  return is_news_of_agent(frame) || frame.type == Output::type || frame.type == Killed::type ||
         frame.type == AttemptDone::type || frame.type == HealthReport::type ||
         frame.type == ChildSilent::type;
}

}  // namespace

TreeNode::TreeNode(const Ticket& ticket, Effects effects)
    : tree_(ticket.tree),
      may_lose_agents_(ticket.may_lose_agents),
      effects_(std::move(effects)),
      registrant_(ticket, effects_.registration, [this](const Frame& own) { uplink_.send(own); }),
      uplink_(std::bind_front(&TreeNode::to_parent, this), effects_.start_timer) {}

void TreeNode::to_parent(Frame frame) const {
  if (is_linked_) effects_.to_parent(std::move(frame));
}

void TreeNode::parent_answered() {
  for (Frame& frame : registrant_.introduction()) effects_.to_parent(std::move(frame));
  awaits_adoption_ = registrant_.assignment().has_value();
  if (!awaits_adoption_) begin_link();
}

void TreeNode::begin_link() {
  uplink_.flush();  // to nobody: what matters of it is sent again
  is_linked_ = true;
  for (const Frame& check_in : check_ins_) uplink_.relay(check_in);
  for (const Frame& news : news_of_agents_) uplink_.relay(news);
  uplink_.flush();
  if (std::exchange(awaits_adoption_, false) && is_idle()) send_up(encode(AttemptDone{stuck_}));
  effects_.on_linked();
  effects_.on_progress();
}

void TreeNode::lose_parent(const std::string& reason) {
  is_linked_ = false;
  if (awaits_adoption_) return effects_.leave();
  if (!registrant_.call_root_instead(reason)) {
    // Only this agent may be cut off, and then its children have somewhere to go.
    return may_lose_agents_ ? effects_.leave() : take_dismissal(encode(Dismissal{}));
  }
  is_orphaned_ = true;
  if (!is_idle()) to_attempt(encode(Stop{SIGTERM}));
}

void TreeNode::kill_ranks_below() {
  if (!is_idle()) to_attempt(encode(Stop{SIGKILL}));
}

void TreeNode::from_parent(const Frame& frame) {
  if (frame.type == Dismissal::type) return take_dismissal(frame);
  if (frame.type == Attached::type && awaits_adoption_) return begin_link();
  if (frame.type == Assignments::type) return take_assignments(decode<Assignments>(frame));
  if (!registrant_.assignment()) reject_unexpected(frame);
  if (!is_idle()) return to_attempt(frame);
  if (frame.type != Launch::type && frame.type != HealthQuery::type) return;
  effects_.broadcast(frame);
  if (frame.type == Launch::type) return launch(decode<Launch>(frame));
  if (attempt_ != nullptr && attempt_->has_remains()) return;  // it is being dismissed
  attempt_ = nullptr;
  effects_.check_health(decode<HealthQuery>(frame));
}

// A child that gets no assignment has been left out, or hangs from the root.
void TreeNode::take_assignments(Assignments message) {
  if (message.list.empty()) throw ProtocolError("an agent got no assignment");
  Assignment own = std::move(message.list.front());
  std::map<int, Assignments> by_child;
  for (Assignment& each : std::span(message.list).subspan(1)) {
    const std::optional<int> child = tree_.child_toward(own.node, each.node);
    if (!child) throw ProtocolError("an assignment has gone astray");
    by_child.try_emplace(*child, Assignments{message.round, message.adopter})
        .first->second.list.push_back(std::move(each));
  }
  for (int i = 0; i < tree_.child_count(own.node); ++i) {
    const int child = tree_.first_child(own.node) + i;
    if (by_child.contains(child)) {
      effects_.send_toward(AgentId{child}, encode(by_child[child]));
    } else {
      busy_children_.remove(AgentId{child});
      effects_.close_child(AgentId{child});
    }
  }
  check_ins_ = {};
  is_orphaned_ = false;
  reports_due_ = static_cast<int>(message.list.size()) - 1;
  registrant_.take_assignment(std::move(own), message.round, message.adopter);
}

void TreeNode::relay_wireup(Frame frame) {
  bool is_last = frame.type == ProbeReport::type && --reports_due_ <= 0;
  if (frame.type == CheckIn::type) {
    check_ins_.push_back(frame);
    is_last = std::ssize(check_ins_) >= tree_.count_below(registrant_.node().value());
  }
  uplink_.relay(std::move(frame));
  if (is_last) uplink_.flush();
}

void TreeNode::take_dismissal(const Frame& frame) {
  const std::optional<AgentId> agent = decode<Dismissal>(frame).agent;
  if (agent && agent != registrant_.agent().value_or(*agent))
    return effects_.send_toward(*agent, frame);
  if (!agent) effects_.broadcast(frame);
  effects_.leave();
}

void TreeNode::launch(Launch message) {
  last_attempt_ = message.attempt;
  may_restart_ = message.may_restart();
  is_orphaned_ = false;
  stuck_.clear();
  effects_.on_launch(message);
  const std::optional<int> node = message.node_of_agent(registrant_.assignment()->agent);
  if (!node) return;  // it stands by
  reported_done_ = false;
  busy_children_.begin_attempt(message);
  uplink_.begin_attempt();
  attempt_ = nullptr;
  attempt_ = &effects_.start_attempt(std::move(message), *node, busy_children_.count());
}

void TreeNode::to_attempt(const Frame& frame) {
  const auto toward_node = [&](int node) {
    effects_.send_toward(attempt_->launch().agent_of(node), frame);
  };
  if (frame.type == Input::type) {
    Input input = decode<Input>(frame);
    if (input.node != attempt_->node()) return toward_node(input.node);
    return attempt_->feed_input(std::move(input.bytes));
  }
  if (frame.type == Routed::type) {
    const auto routed = decode<Routed>(frame);
    if (routed.node != attempt_->node()) return toward_node(routed.node);
    return attempt_->deliver(routed.frame);
  }
  if (frame.type == SpawnFrame::type) {
    const auto addressed = decode<SpawnFrame>(frame);
    if (addressed.agent != registrant_.agent()) return effects_.send_toward(addressed.agent, frame);
    return attempt_->deliver(addressed);
  }
  if (frame.type == CallQuery::type) {
    effects_.broadcast(encode(decode<CallQuery>(frame).for_children()));
  } else {
    effects_.broadcast(frame);
  }
  if (frame.type == Stop::type) uplink_.note_stop(decode<Stop>(frame));
  if (frame.type == Signal::type) return effects_.signal_ranks(decode<Signal>(frame).signal);
  attempt_->from_parent(frame);
}

void TreeNode::from_child(AgentId child, Frame frame) {
  if (is_of_wireup(frame)) return relay_wireup(std::move(frame));
  if (frame.type == AttemptDone::type) {
    std::ranges::copy(decode<AttemptDone>(frame).stuck, std::back_inserter(stuck_));
    busy_children_.finished(child);
    return effects_.on_progress();
  }
  if (frame.type == ChildSilent::type && reported_done_) return;  // nothing waits for that child
  if (frame.type == AgentLost::type) {
    auto lost = decode<AgentLost>(frame);
    if (lost.agent == child && !busy_children_.contains(child))
      lost.finished_attempt = last_attempt_;
    busy_children_.remove(lost.agent);
    return send_up(encode(lost));
  }
  if (attempt_ != nullptr && attempt_->from_child(frame)) return;
  if (is_worth_sending(frame)) uplink_.relay(std::move(frame));
}

bool TreeNode::is_worth_sending(const Frame& frame) {
  if (is_news_of_agent(frame)) news_of_agents_.push_back(frame);
  return !is_orphaned_ || is_for_adopter(frame);
}

void TreeNode::send_up(Frame frame) {
  if (is_worth_sending(frame)) uplink_.send(std::move(frame));
}

void TreeNode::from_ranks(const Frame& frame) {
  if (!reported_done_) send_up(frame);
}

void TreeNode::take_signal(int signal) {
  if (is_idle() && !may_restart_) return effects_.leave();
  AgentSignalled news{registrant_.agent().value(), signal};
  if (is_idle()) news.finished_attempt = last_attempt_;
  send_up(encode(news));
}

void TreeNode::report_if_done() {
  if (is_idle() || !attempt_->is_over()) return;
  if (may_restart_ ? !busy_children_.empty() : effects_.has_children()) return;
  attempt_->send_last_calls();
  reported_done_ = true;
  if (!may_restart_) return send_up(encode(SubtreeDone{}));
  if (attempt_->has_remains()) stuck_.push_back(registrant_.agent().value());
  send_up(encode(AttemptDone{stuck_}));
}

}  // namespace xrun
