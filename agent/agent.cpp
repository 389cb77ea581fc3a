#include "agent/agent.hpp"

#include "agent/node_command.hpp"
#include "agent/process/guardian.hpp"
#include "common/error.hpp"
#include "rendezvous/protocol/join_messages.hpp"
#include "rendezvous/protocol/silence.hpp"
#include "rendezvous/protocol/wait_report.hpp"

namespace xrun {
namespace {

constexpr int own_output = root_node;  // as a source of output: no child has this number

constexpr int ports_of_rank_0 = 2;  // PyTorch's and JAX's

constexpr Duration warn_of_member_after = 10s;

}  // namespace

Agent::Agent(Ticket ticket, Fd input, Environment environment)
    : ticket_(std::move(ticket)),
      environment_(std::move(environment)),
      outside_signals_(loop_, environment_, ticket_.has_member,
                       {.signal_ranks =
                            [this](int signal) {
                              if (attempt_) attempt_->from_parent(encode(Signal{signal}));
                            },
                        .on_suspension =
                            [this](bool suspended) {
                              if (parent_) parent_->announce_suspension(suspended);
                            },
                        .on_guardian_death = [this] { leave(); }}),
      member_(ticket_.has_member ? std::make_unique<Link>(loop_, std::exchange(input, {}))
                                 : nullptr),
      registration_(loop_, ticket_, std::move(input), environment_,
                    {.on_assigned = std::bind_front(&Agent::take_assignment, this),
                     .on_child =
                         [this](int child, auto link) {
                           busy_children_.add(child);
                           children_->add(child, std::move(link));
                         },
                     .on_parent = std::bind_front(&Agent::adopt_parent, this),
                     .on_dismissed = [this] { leave(); },
                     .on_parent_suspension =
                         [this](bool suspended) {
                           if (attempt_) from_parent(encode(Signal{suspended ? SIGSTOP : SIGCONT}));
                         }}),
      uplink_(
          [this](Frame frame) {
            if (parent_) parent_->send(std::move(frame));
          },
          std::bind_front(&Timer::start, &batch_timer_)),
      output_queue_(std::bind_front(&Agent::send_output, this),
                    std::bind_front(&Agent::output_moved_on, this)),
      output_pump_(
          loop_,
          [this](RankId rank, Stream stream, std::string_view bytes) {
            attempt_->rank_wrote(rank, stream, bytes);
          },
          [this](Frame frame) { output_queue_.push(own_output, std::move(frame)); }) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    signals_.emplace_back(loop_, signal, [this, signal] { on_signal(signal); });
  }
  if (!member_) return;
  member_->receive(std::bind_front(&Agent::from_member, this), [this](const std::string&) {
    member_.reset();
    leave();
  });
}

void Agent::run() {
  try {
    loop_.run();
  } catch (const std::exception& error) {
    // Otherwise the launcher would know only that the link has closed.
    send_up(
        encode(Failure{exit_status::own_failure,
                       fmt::format("the agent on {} failed: {}", assignment_.host, error.what()),
                       true, std::nullopt, diagnostic_of(error).cause}));
    throw;
  }
}

void Agent::take_assignment(const Assignment& assignment) {
  assignment_ = assignment;
  children_.emplace(ticket_.tree, assignment.node,
                    ChildLinks::Handlers{.on_frame = std::bind_front(&Agent::from_child, this),
                                         .on_fewer = [this] { finish_if_done(); }});
}

void Agent::adopt_parent(std::unique_ptr<Link> parent) {
  parent_ = std::move(parent);
  parent_->receive([this](const Frame& frame) { from_parent(frame); },
                   [this](const std::string&) { leave(); });
}

void Agent::from_parent(const Frame& frame) {
  if (frame.type == Credit::type) {
    output_queue_.add_credit(decode<Credit>(frame).amount);
    return finish_if_done();
  }
  if (frame.type == Launch::type && (!attempt_ || reported_done_)) {
    children_->broadcast(frame);
    return launch(decode<Launch>(frame));
  }
  if (!attempt_) reject_unexpected(frame);
  if (reported_done_) return;
  // A node's number differs from its agent's only in a flat tree, where nothing is passed on.
  if (frame.type == Input::type) {
    Input input = decode<Input>(frame);
    if (input.node != attempt_->node()) return children_->send_toward(input.node, frame);
    return attempt_->feed_input(std::move(input.bytes));
  }
  if (frame.type == Routed::type) {
    const auto routed = decode<Routed>(frame);
    if (routed.node != attempt_->node()) return children_->send_toward(routed.node, frame);
    return attempt_->deliver(routed.frame);
  }
  if (frame.type == SpawnFrame::type) {
    const auto addressed = decode<SpawnFrame>(frame);
    if (addressed.agent != assignment_.node) return children_->send_toward(addressed.agent, frame);
    return attempt_->deliver(addressed);
  }
  const bool is_call_query = frame.type == CallQuery::type;
  children_->broadcast(is_call_query ? encode(decode<CallQuery>(frame).for_children()) : frame);
  if (frame.type == Stop::type) uplink_.note_stop(decode<Stop>(frame));
  if (frame.type == Signal::type)
    return outside_signals_.from_launcher(decode<Signal>(frame).signal);
  attempt_->from_parent(frame);
}

void Agent::from_member(const Frame& frame) {
  if (frame.type == Credit::type) return from_parent(frame);
  if (frame.type == JobEnded::type) return leave();
  if (frame.type == Signal::type)
    return outside_signals_.from_launcher(decode<Signal>(frame).signal);
  if (decode<Stop>(frame).signal != SIGKILL) return on_signal(decode<Stop>(frame).signal);
  if (attempt_) attempt_->stop(SIGKILL, 0s);
  leave();
}

void Agent::from_child(int child, Frame frame) {
  if (frame.type == Output::type) return output_queue_.push(child, std::move(frame));
  if (frame.type == AttemptDone::type) {
    note_obstacle(decode<AttemptDone>(frame).obstacle);
    busy_children_.finished(child);
    return finish_if_done();
  }
  if (frame.type == ChildSilent::type && reported_done_) return;  // nothing waits for that child
  if (frame.type == AgentLost::type) busy_children_.remove(decode<AgentLost>(frame).node);
  if (!attempt_ || !attempt_->from_child(frame)) send_up(frame);
}

void Agent::launch(Launch message) {
  const std::optional<int> node = message.node_of_agent(assignment_.node);
  if (!node) return send_up(encode(SubtreeDone{}));  // the job goes on without this host
  if (message.min_ranks > 0 && message.frameworks.enabled && *node > 0 && !spare_ports_) {
    spare_ports_.emplace(ports_of_rank_0, ticket_.ports);
  }
  if (message.min_ranks > 0 && ticket_.heartbeat_timeout > 0s) keep_lease();
  if (assignment_.command) adopt_command(*assignment_.command, message);
  if (member_) member_->send(encode(AttemptBegan{*node, message}));
  Assignment assignment = assignment_;
  assignment.node = *node;
  reported_done_ = false;
  busy_children_.begin_attempt();
  uplink_.begin_attempt();
  attempt_.emplace(Attempt::Context{.loop = loop_,
                                    .ticket = ticket_,
                                    .environment = environment_,
                                    .output = output_pump_,
                                    .agent = assignment_.node,
                                    .children = ticket_.tree.child_count(assignment_.node),
                                    // The root would take late news for the next attempt's.
                                    .to_parent =
                                        [this](const Frame& frame) {
                                          if (!reported_done_) send_up(frame);
                                        },
                                    .on_over = [this] { finish_if_done(); }},
                   std::move(assignment), std::move(message));
}

void Agent::output_moved_on(int source, int64_t cost) {
  if (source == own_output) {
    output_pump_.return_credit(cost);
  } else {
    children_->return_credit(source, cost);
  }
}

void Agent::send_up(Frame frame) { uplink_.send(std::move(frame)); }

void Agent::send_output(Frame frame) {
  member_ ? member_->send(std::move(frame)) : send_up(std::move(frame));
}

// A scheduler that ends a job signals agents and ranks alike.
void Agent::on_signal(int signal) {
  if (!attempt_ || (reported_done_ && !attempt_->launch().may_restart())) return leave();
  AgentSignalled news{assignment_.node, signal};
  if (reported_done_) news.finished_attempt = attempt_->launch().attempt;
  send_up(encode(news));
}

// The job goes on without a silent host, whose ranks must be gone by then even if we are frozen.
void Agent::keep_lease() {
  renew_lease(ticket_.heartbeat_timeout + grace_when_orphaned);
  lease_timer_.start_at_next_tick(1s, [this] { keep_lease(); });
}

void Agent::note_obstacle(const std::string& text) {
  if (obstacle_.empty()) obstacle_ = text;
}

void Agent::leave() {
  leaving_ = true;
  parent_.reset();
  if (children_) children_->close_all();
  if (!member_) output_queue_.discard_from_now_on();
  if (attempt_) attempt_->stop(SIGTERM, grace_when_orphaned);
  finish_if_done();
}

void Agent::await_member() {
  member_timer_.start(warn_of_member_after, [this] {
    const WaitReport wait{"the xrun on " + assignment_.host, WaitReport::Until::it_does,
                          "write its ranks' output", "it is stopped, or nobody reads that"};
    send_up(encode(
        Notice{.topic = wait.awaited, .text = wait.as_warning(), .cause = Cause::still_waiting}));
  });
}

void Agent::finish_if_done() {
  if (attempt_ && !attempt_->is_over()) return;
  if (member_ && !output_queue_.is_delivered()) return await_member();
  member_timer_.cancel();
  if (leaving_) return loop_.stop();
  if (!attempt_ || !output_queue_.empty()) return;
  const bool stands_by = attempt_->launch().may_restart();
  if (!(stands_by ? busy_children_.empty() : children_->empty())) return;
  if (reported_done_) return;
  attempt_->send_last_calls();
  reported_done_ = true;
  if (!stands_by) return send_up(encode(SubtreeDone{}));
  if (attempt_->has_remains()) note_obstacle("processes outlive SIGKILL on " + assignment_.host);
  send_up(
      encode(AttemptDone{obstacle_, spare_ports_ ? spare_ports_->ports() : std::vector<int>()}));
}

}  // namespace xrun
