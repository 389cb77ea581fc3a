#include "rendezvous/tree/registrant.hpp"

#include <utility>

namespace xrun {

Registrant::Registrant(const Ticket& ticket, Effects effects, SendUp send_up)
    : ticket_(ticket), effects_(std::move(effects)), send_up_(std::move(send_up)) {}

void Registrant::begin(CheckIn own) {
  check_in_ = std::move(own);
  const TreeShape& tree = ticket_.tree;
  if (tree.is_flat() || (node() && tree.parent_of(*node()) == root_node)) return call({});
  check_in_.port = effects_.listen();
  effects_.announce({node(), check_in_.name_in_scheduler, check_in_.port, check_in_.interfaces});
}

void Registrant::take_directions(const Directions& directions) {
  set_node(directions.node);
  if (!directions.parent) return;
  call(directions.parent->node == root_node ? std::nullopt : directions.parent);
}

void Registrant::set_node(int node) {
  check_in_.node = node;
  effects_.on_numbered(node);
}

void Registrant::call(std::optional<Contact> parent) {
  parent_ = std::move(parent);
  effects_.call(parent_);
}

void Registrant::give_up_on_parent(const std::string& failure) {
  unreached_parent_ = cannot_reach(parent_.value(), failure);
  call({});
}

bool Registrant::call_root_instead(const std::string& reason) {
  if (hangs_from_root() || (assignment_ && !adopter_)) return false;
  // The root may never have had this check-in, and would blame an agent that just left.
  if (!assignment_) unreached_parent_ = cannot_reach(parent_.value(), "any more: " + reason);
  parent_.reset();
  effects_.call(adopter_);
  return true;
}

std::vector<Frame> Registrant::introduction() {
  if (assignment_) return {encode(Attach{assignment_->agent})};
  // No sooner, or a call to an address that both hosts have, such as docker0's, could reach this
  // listener and wait for it as for a suspended launcher.
  if (check_in_.port == 0 && ticket_.tree.nodes > 1) check_in_.port = effects_.listen();
  if (node()) set_node(*node());
  std::vector<Frame> frames = {encode(check_in_)};
  if (unreached_parent_) frames.push_back(encode(*unreached_parent_));
  return frames;
}

void Registrant::take_assignment(Assignment assignment, int round,
                                 const std::optional<Contact>& adopter) {
  const bool is_first = !assignment_;
  assignment_ = std::move(assignment);
  adopter_ = adopter;
  set_node(assignment_->node);
  report_.node = assignment_->node;
  report_.round = round;
  report_.proofs.clear();
  probes_left_ = assignment_->probes.size() + 1;
  for (const Contact& peer : assignment_->probes) {
    effects_.probe(peer, [this, peer, round](auto proved, const std::string& failure) {
      if (round == report_.round) take_probe(peer, std::move(proved), failure);
    });
  }
  if (is_first) {
    effects_.prepare(*assignment_, [this](ProbeReport offer, const auto& refusal) {
      if (refusal) {
        return send_up_(encode(StartFault{report_.node, {}, refusal->text, refusal->cause}));
      }
      report_.held_ports = std::move(offer.held_ports);
      report_.name_targets = std::move(offer.name_targets);
      is_prepared_ = true;
      report_if_done();
    });
  }
  --probes_left_;
  report_if_done();
}

void Registrant::take_probe(const Contact& peer, std::vector<IpAddress> proved,
                            const std::string& failure) {
  if (proved.empty()) {
    send_up_(encode(cannot_reach(peer, failure)));
  } else {
    report_.proofs.push_back({peer.node, std::move(proved)});
  }
  --probes_left_;
  report_if_done();
}

StartFault Registrant::cannot_reach(const Contact& peer, const std::string& failure) const {
  return {node().value(), peer.node, failure, Cause::unreachable};
}

void Registrant::report_if_done() {
  if (is_prepared_ && probes_left_ == 0) send_up_(encode(report_));
}

std::optional<AgentId> Registrant::child_behind(const Frame& first) const {
  const std::optional<int> caller = decode<CheckIn>(first).node;
  // An assignment names the children, all of which have checked in by then.
  if (assignment_ || !caller || ticket_.tree.parent_of(*caller) != node()) return std::nullopt;
  return AgentId{*caller};
}

std::optional<AgentId> Registrant::agent() const {
  if (assignment_) return assignment_->agent;
  if (ticket_.tree.is_flat() || !node()) return std::nullopt;
  return AgentId{*node()};
}

}  // namespace xrun
