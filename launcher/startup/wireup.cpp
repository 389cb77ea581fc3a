#include "launcher/startup/wireup.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "launcher/plan/gpu_plan.hpp"
#include "rendezvous/protocol/membership_messages.hpp"

namespace xrun {
namespace {

// An agent calls at several of the root's addresses only if the first are slow to answer.
constexpr size_t most_calls_of_one_agent = 8;
// Faults come in bunches, and a round costs every node a message.
constexpr Duration time_for_more_faults = 50ms;

}  // namespace

Wireup::Wireup(const Options& options, const Plan& plan, const Environment& environment,
               Roles roles, Effects effects)
    : options_(options),
      plan_(plan),
      environment_(environment),
      roles_(roles),
      effects_(std::move(effects)),
      tree_({plan.ranks.nodes(), options.fanout}),
      setup_(plan) {}

int Wireup::node_of(const std::optional<int>& node, const std::string& name_in_scheduler) const {
  const int number = node ? *node : effects_.node_named(name_in_scheduler).value_or(-1);
  check_node(plan_.ranks, number);
  return number;
}

int Wireup::node_of(AgentId agent) const {
  if (agent < roles_.first_agent) throw ProtocolError("a message names no node");
  return node_of(number_of(agent) - number_of(roles_.first_agent), "");
}

void Wireup::take_announcement(const Announcement& announcement, Answer answer) {
  const int node = node_of(announcement.node, announcement.name_in_scheduler);
  if (is_over_ || tree_.is_left_out(node)) return answer(encode(Dismissal{}));
  setup_.take_contact(node, announcement.port, announcement.interfaces);
  tree_.note_call(node);
  const Directions directions{node, parent_contact(node)};
  answer(encode(directions));
  if (!directions.parent && waiting_.count(node) < most_calls_of_one_agent)
    waiting_.emplace(node, std::move(answer));
  for (const int child : tree_.children_of(node)) direct(child);
}

std::optional<Contact> Wireup::parent_contact(int node) const {
  const int parent = tree_.parent_of(node);
  return parent == root_node ? Contact{} : setup_.contact(parent);
}

void Wireup::direct(int node) {
  while (const auto call = waiting_.extract(node))
    call.mapped()(encode(Directions{node, parent_contact(node)}));
}

int Wireup::identify(const Frame& first) const {
  if (first.type == Attach::type) return node_of(decode<Attach>(first).agent);
  const auto message = decode<CheckIn>(first);
  return node_of(message.node, message.name_in_scheduler);
}

bool Wireup::admits(int node) const {
  return !is_over_ && !tree_.is_left_out(node) && !tree_.is_linked_to_root(node);
}

void Wireup::take_caller(int node, const Frame& first) {
  tree_.hang_from_root(node);
  needs_round_ = true;
  if (first.type == Attach::type) {
    effects_.send(node, encode(Attached{}));
  } else {
    take_check_in(node, decode<CheckIn>(first));
  }
  advance();
}

void Wireup::from_child(int child, const Frame& frame) {
  if (is_over_) return;
  switch (frame.type) {
    case CheckIn::type: {
      auto message = decode<CheckIn>(frame);
      const int node = node_of(message.node, message.name_in_scheduler);
      if (tree_.is_left_out(node)) return dismiss(node, child);
      take_check_in(node, std::move(message));
      return advance();
    }
    case ProbeReport::type: return take_report(decode<ProbeReport>(frame));
    case StartFault::type: return take_fault(decode<StartFault>(frame));
    case AgentLost::type: return take_loss(child, decode<AgentLost>(frame));
    case Failure::type: {
      // The agent then ends, and its parent names it.
      const auto failure = decode<Failure>(frame);
      const Diagnostic fault(failure.text, failure.cause);
      return effects_.may_go_without ? effects_.say(fault) : fail_start(failure.status, fault);
    }
    case AttemptDone::type:  // as every orphan says when it is adopted
    case MessageType::child_silent: return;
    default: reject_unexpected(frame);
  }
}

void Wireup::take_check_in(int node, CheckIn message) {
  setup_.take_check_in(node, std::move(message));
  tree_.note_check_in(node);
  effects_.on_check_in(node);
  for (const int child : tree_.children_of(node)) direct(child);
}

void Wireup::take_report(const ProbeReport& report) {
  check_node(plan_.ranks, report.node);
  if (report.round < 1 || report.round > round_)
    throw ProtocolError("a probe report came out of turn");
  if (report.round < round_ || tree_.is_left_out(report.node)) return;
  if (has_reported_[report.node]) throw ProtocolError("a probe report came twice");
  try {
    setup_.take_probe_report(report);
  } catch (const Error& error) {
    return blame({report.node}, error.status(), diagnostic_of(error));
  }
  has_reported_[report.node] = true;
  if (++reports_ == tree_.count_remaining() && !needs_round_) conclude_round();
}

void Wireup::take_fault(const StartFault& fault) {
  check_node(plan_.ranks, fault.node);
  const std::string& host = plan_.nodes[fault.node].name;
  if (!fault.unreached)
    return blame({fault.node}, exit_status::own_failure, {host + ": " + fault.text, fault.cause});
  check_node(plan_.ranks, *fault.unreached);
  if (tree_.is_left_out(fault.node) || tree_.is_left_out(*fault.unreached)) return;
  const Diagnostic message(
      fmt::format("{} cannot reach {} {}", host, plan_.nodes[*fault.unreached].name, fault.text),
      fault.cause);
  if (!effects_.may_go_without) return fail_start(exit_status::own_failure, message);
  failed_calls_.add(fault.node, *fault.unreached, message);  // the other probes will tell whose
}

void Wireup::take_loss(int child, const AgentLost& lost) {
  const int node = node_of(lost.agent);
  if (tree_.top_of(node) != child) return;  // it has only left that branch
  blame({node}, exit_status::own_failure, describe_loss(plan_.nodes[node], lost));
}

void Wireup::blame(const std::vector<int>& nodes, int status, const Diagnostic& fault) {
  if (leave_out(nodes, status, fault)) advance();
}

bool Wireup::leave_out(const std::vector<int>& some, int status, const Diagnostic& fault) {
  std::vector<int> nodes = some;
  std::erase_if(nodes, [this](int node) { return tree_.is_left_out(node); });
  if (is_over_ || nodes.empty()) return false;
  const bool are_needed = std::ssize(nodes) == tree_.count_remaining() ||
                          (roles_.has_witness && std::ranges::count(nodes, 0) > 0);
  if (are_needed || !effects_.may_go_without || !effects_.may_go_without(nodes, fault)) {
    fail_start(status, fault);
    return false;
  }
  std::vector<int> orphans;
  for (const int node : nodes) {
    dismiss(node, tree_.top_of(node));
    for (auto call = waiting_.extract(node); call; call = waiting_.extract(node))
      call.mapped()(encode(Dismissal{}));
    std::ranges::copy(tree_.children_of(node), std::back_inserter(orphans));
    tree_.leave_out(node);
    setup_.leave_out(node);
    failed_calls_.forget(node);
    effects_.on_left_out(node);
  }
  for (const int orphan : orphans) direct(orphan);
  needs_round_ = true;
  return true;
}

void Wireup::dismiss(int node, int top) const {
  if (tree_.is_linked_to_root(top) && !tree_.is_left_out(top))
    effects_.send(top, encode(Dismissal{agent_of(node)}));
}

void Wireup::fail_start(int status, const Diagnostic& fault) {
  stop();
  effects_.on_failure(status, fault);
}

void Wireup::stop() {
  is_over_ = true;
  waiting_.clear();
}

void Wireup::advance() {
  const auto is_due = [this] { return !is_over_ && needs_round_ && tree_.is_whole(); };
  if (round_ == 0) {
    while (is_due()) {
      if (settle_gpus()) begin_round();
    }
  } else if (is_due()) {
    effects_.start_timer(time_for_more_faults, [this, is_due] {
      if (is_due()) begin_round();
    });
  }
}

bool Wireup::settle_gpus() {
  try {
    for (const Diagnostic& notice : setup_.settle_gpus(options_, environment_, effects_.gpus_held))
      effects_.say(notice);
    return true;
  } catch (const GpuShortage& shortage) {
    leave_out(shortage.nodes(), shortage.status(), diagnostic_of(shortage));
  } catch (const Error& error) {
    fail_start(error.status(), diagnostic_of(error));
  }
  return false;
}

void Wireup::begin_round() {
  needs_round_ = false;
  has_reported_.assign(plan_.ranks.nodes(), false);
  reports_ = 0;
  setup_.begin_probing();
  effects_.on_round(++round_);
  std::map<int, std::vector<int>> branches;
  for (const int node : tree_.remaining()) branches[tree_.top_of(node)].push_back(node);
  for (const auto& [top, nodes] : branches) {
    Assignments message{round_, adopter_};
    message.list.reserve(nodes.size());
    for (const int node : nodes) {
      Assignment& assignment = message.list.emplace_back(setup_.assignment(node));
      assignment.agent = agent_of(node);
      if (node == 0 && !roles_.witness_probes) assignment.probes.clear();
    }
    effects_.send(top, encode(message));
  }
}

void Wireup::conclude_round() {
  const auto was_reached = std::bind_front(&NodeSetup::was_reached, &setup_);
  const std::optional<int> witness = roles_.has_witness ? std::optional(0) : std::nullopt;
  while (const auto culprit = failed_calls_.likeliest_culprit(was_reached, witness)) {
    if (!leave_out({culprit->node}, exit_status::own_failure, culprit->fault)) return;
  }
  if (needs_round_) return advance();
  stop();
  effects_.on_ready();
}

bool Wireup::all_have_called() const {
  return std::ranges::all_of(tree_.remaining(), std::bind_front(&FormingTree::has_called, &tree_));
}

std::vector<int> Wireup::awaited() const {
  std::vector<int> nodes = tree_.remaining();
  std::erase_if(nodes, [this](int node) { return tree_.has_called(node); });
  if (!nodes.empty()) return nodes;
  if (!tree_.is_whole())
    return tree_.first_to_lack(std::bind_front(&FormingTree::is_in_place, &tree_));
  if (needs_round_) return {};
  return tree_.first_to_lack([this](int node) { return bool{has_reported_[node]}; });
}

}  // namespace xrun
