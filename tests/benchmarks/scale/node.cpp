#include "benchmarks/scale/node.hpp"

#include <fmt/core.h>

namespace xrun::simulation {
namespace {

constexpr int agent_port = 40'000;

// A container bridge that is the same on every node, a slow network and a fast one.
std::vector<Interface> interfaces_of(int node) {
  const auto address = [host = node + 1](int network) {
    const std::string text =
        fmt::format("10.{}.{}.{}", network + (host >> 16), (host >> 8) & 255, host & 255);
    return IpAddress::parse(text).value();
  };
  return {{"docker0", IpAddress::parse("172.17.0.1").value(), 16},
          {"eth0", address(0), 12, 10'000},
          {"ib0", address(16), 12, 400'000}};
}

// Siblings get the same frame one after another, so one result is kept.
FramePointer without_addresses(const FramePointer& frame) {
  static std::pair<FramePointer, FramePointer> last;
  if (last.first != frame) {
    auto launch = decode<Launch>(*frame);
    launch.nodes.clear();
    // The ids ascend here, so they are the nodes' numbers if the last one is.
    if (!launch.agents.empty() && number_of(launch.agents.back()) + 1 == std::ssize(launch.agents))
      launch.agents.clear();
    last = {frame, std::make_shared<Frame>(encode(launch))};
  }
  return last.second;
}

}  // namespace

CheckIn describe_host(int node, int gpus) {
  CheckIn message{.name_in_scheduler = fmt::format("gpu{:06}", node + 1),
                  .interfaces = interfaces_of(node),
                  .gpus = {NodeGpus::Source::cuda_visible_devices}};
  for (int gpu = 0; gpu < gpus; ++gpu) message.gpus.tokens.push_back(std::to_string(gpu));
  return message;
}

Node::Node(Network& network, const Ticket& ticket, int number, int ranks, bool whole)
    : network_(network),
      number_(number),
      ranks_per_node_(ranks),
      whole_(whole),
      children_(network, ticket.tree, number),
      tree_(ticket, tree_effects()) {}

Registrant::Effects Node::registration_effects() {
  return {.listen = [] { return agent_port; },
          .announce =
              [this](const Announcement& announcement) {
                network_.send_signed(number_, root_node, make_question(encode(announcement)));
              },
          .call =
              [this](const std::optional<Contact>& peer) {
                network_.dial(number_, peer ? peer->node : root_node);
              },
          .on_numbered = [](int) {},
          .prepare =
              [](const Assignment& own, const Registrant::OnPrepared& on_prepared) {
                on_prepared({.held_ports = std::vector(own.ports_to_hold, agent_port + 1)}, {});
              },
          // Probes are not sent. They succeed at once, except at the bridge.
          .probe =
              [](const Contact& peer, const Registrant::OnProbed& on_probed) {
                on_probed({peer.interfaces[1].address, peer.interfaces[2].address}, "");
              }};
}

TreeNode::Effects Node::tree_effects() {
  const auto own_id = [this] { return tree_.registrant().agent().value(); };
  const auto on_progress = [this] { tree_.report_if_done(); };
  return {.registration = registration_effects(),
          .to_parent =
              [this](Frame frame) {
                if (parent_) network_.send(number_, *parent_, std::move(frame));
              },
          .broadcast = std::bind_front(&Node::broadcast, this),
          .send_toward = std::bind_front(&Children::send_toward, &children_),
          .close_child = [this](AgentId child) { children_.close(number_of(child)); },
          .has_children = [this] { return !children_.all().empty(); },
          .start_timer = [this](Duration, auto then) { after_batch_pause_ = std::move(then); },
          .on_linked = [] {},
          .on_launch = [](Launch&) {},
          .start_attempt = [=, this](Launch launch, int node, int children) -> Ranks& {
            return ranks_.emplace(
                Ranks::Context{own_id(), node, children, ranks_per_node_, whole_,
                               std::bind_front(&TreeNode::from_ranks, &tree_), on_progress},
                std::move(launch));
          },
          .check_health =
              [=, this](const HealthQuery& query) {
                ranks_.reset();
                tree_.send_up(encode(HealthReport{own_id(), query.launch.attempt}));
              },
          .signal_ranks = [](int) {},
          .on_progress = on_progress,
          .leave = [this] { vanish(); }};
}

void Node::vanish() {
  has_gone_ = true;
  if (parent_) network_.hang_up(number_, *std::exchange(parent_, {}));
  children_.close_all();
}

bool Node::end_batch_pause() {
  const std::function<void()> then = std::exchange(after_batch_pause_, nullptr);
  if (then) then();
  return then != nullptr;
}

void Node::accept(int caller) { network_.send(number_, caller, encode(Greeting{number_})); }

void Node::receive_signed(int /*sender*/, const SignedMessage& message) {
  tree_.registrant().take_directions(decode<Directions>(message.frame));
}

void Node::receive(int sender, const FramePointer& frame) {
  if (has_gone_) return;
  if (frame->type == Greeting::type) {
    parent_ = sender;
    return tree_.parent_answered();
  }
  if (sender == parent_) return from_parent(frame);
  if (!children_.contains(sender)) {
    tree_.add_child(tree_.registrant().child_behind(*frame).value());
    children_.add(sender);
  }
  unpack(*frame, std::bind_front(&TreeNode::from_child, &tree_, AgentId{sender}));
}

void Node::hung_up(int peer) {
  if (peer == parent_) {
    parent_.reset();
    tree_.lose_parent("the connection closed");
  } else if (children_.forget(peer)) {
    tree_.from_child(AgentId{peer}, encode(AgentLost{AgentId{peer}, "the connection closed"}));
    tree_.report_if_done();
  }
}

void Node::from_parent(const FramePointer& frame) {
  const bool is_table = frame->type == Launch::type;
  const FramePointer shown = is_table && !whole_ ? without_addresses(frame) : frame;
  passing_ = {shown.get(), frame};
  tree_.from_parent(*shown);
  passing_ = {};
}

void Node::broadcast(const Frame& frame) {
  children_.broadcast(&frame == passing_.first ? passing_.second : std::make_shared<Frame>(frame));
}

}  // namespace xrun::simulation
