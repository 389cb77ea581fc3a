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

constexpr Duration warn_of_member_after = 10s;

bool is_news_of_agent(const Frame& frame) {
  return frame.type == AgentLost::type || frame.type == AgentSignalled::type;
}

// The rest would make no sense to a root that has missed part of the attempt.
bool is_for_adopter(const Frame& frame) {
  return is_news_of_agent(frame) || frame.type == Output::type || frame.type == Killed::type ||
         frame.type == AttemptDone::type || frame.type == HealthReport::type ||
         frame.type == ChildSilent::type;
}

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
                         [this](AgentId child, auto link) {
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
          [this](Frame frame) { output_queue_.push(own_output, std::move(frame)); }),
      health_check_(loop_, ticket_, environment_,
                    [this](const HealthReport& report) { send_up(encode(report)); }) {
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
  children_.emplace(ticket_.tree,
                    ChildLinks::Handlers{.on_frame = std::bind_front(&Agent::from_child, this),
                                         .on_fewer = [this] { finish_if_done(); }});
}

void Agent::adopt_parent(std::unique_ptr<Link> parent) {
  if (leaving_) return;
  parent_ = std::move(parent);
  parent_->receive([this](const Frame& frame) { from_parent(frame); },
                   [this](const std::string&) { lose_parent(); });
  if (!is_orphaned_) return;
  for (const Frame& news : news_of_agents_) uplink_.send(news);
  if (!attempt_ || reported_done_) send_up(encode(AttemptDone{stuck_}));
  if (!member_) output_queue_.set_credit(output_window);
  finish_if_done();
}

// The root counts on the subtree's ranks ending soon, whether or not it hears from us again.
void Agent::lose_parent() {
  // With the root gone, no agent below need look for it.
  if (!registration_.has_adopter()) return take_dismissal(encode(Dismissal{}));
  parent_.reset();
  is_orphaned_ = true;
  if (!member_) output_queue_.set_credit(0);
  if (attempt_ && !reported_done_)
    to_attempt(encode(Stop{SIGTERM, std::nullopt, grace_when_orphaned}));
  registration_.call_adopter();
}

void Agent::from_parent(const Frame& frame) {
  if (frame.type == Credit::type) {
    output_queue_.add_credit(decode<Credit>(frame).amount);
    return finish_if_done();
  }
  if (frame.type == Dismissal::type) return take_dismissal(frame);
  if (attempt_ && !reported_done_) return to_attempt(frame);
  if (frame.type != Launch::type && frame.type != HealthQuery::type) return;
  children_->broadcast(frame);
  if (frame.type == Launch::type) return launch(decode<Launch>(frame));
  if (attempt_ && attempt_->has_remains()) return;  // it is being dismissed
  attempt_.reset();
  health_check_.answer(decode<HealthQuery>(frame), assignment_);
}

void Agent::take_dismissal(const Frame& frame) {
  const std::optional<AgentId> agent = decode<Dismissal>(frame).agent;
  if (agent && agent != assignment_.agent) return children_->send_toward(*agent, frame);
  if (!agent) children_->broadcast(frame);
  children_->close_all();
  leave();
}

void Agent::to_attempt(const Frame& frame) {
  const auto toward_node = [&](int node) {
    children_->send_toward(attempt_->launch().agent_of(node), frame);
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
    if (addressed.agent != assignment_.agent) return children_->send_toward(addressed.agent, frame);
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

void Agent::from_child(AgentId child, Frame frame) {
  if (frame.type == Output::type) return output_queue_.push(number_of(child), std::move(frame));
  if (frame.type == AttemptDone::type) {
    std::ranges::copy(decode<AttemptDone>(frame).stuck, std::back_inserter(stuck_));
    busy_children_.finished(child);
    return finish_if_done();
  }
  if (frame.type == ChildSilent::type && reported_done_) return;  // nothing waits for that child
  if (frame.type == AgentLost::type) {
    auto lost = decode<AgentLost>(frame);
    if (lost.agent == child && !busy_children_.contains(child))
      lost.finished_attempt = last_attempt_;
    busy_children_.remove(lost.agent);
    return send_up(encode(lost));
  }
  if (!attempt_ || !attempt_->from_child(frame)) send_up(frame);
}

void Agent::launch(Launch message) {
  last_attempt_ = message.attempt;
  may_restart_ = message.may_restart();
  is_orphaned_ = false;
  stuck_.clear();
  if (message.is_elastic() && ticket_.heartbeat_timeout > 0s) keep_lease();
  if (assignment_.command) adopt_command(*assignment_.command, message);
  const std::optional<int> node = message.node_of_agent(assignment_.agent);
  if (!node) return;  // it stands by
  if (member_) member_->send(encode(AttemptBegan{*node, message}));
  Assignment assignment = assignment_;
  assignment.node = *node;
  reported_done_ = false;
  busy_children_.begin_attempt(message);
  uplink_.begin_attempt();
  attempt_.emplace(Attempt::Context{.loop = loop_,
                                    .ticket = ticket_,
                                    .environment = environment_,
                                    .output = output_pump_,
                                    .agent = assignment_.agent,
                                    .children = busy_children_.count(),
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
    children_->return_credit(AgentId{source}, cost);
  }
}

void Agent::send_up(Frame frame) {
  if (is_news_of_agent(frame)) news_of_agents_.push_back(frame);
  if (!is_orphaned_ || is_for_adopter(frame)) uplink_.send(std::move(frame));
}

void Agent::send_output(Frame frame) {
  member_ ? member_->send(std::move(frame)) : send_up(std::move(frame));
}

// A scheduler that ends a job signals agents and ranks alike.
void Agent::on_signal(int signal) {
  const bool is_idle = !attempt_ || reported_done_;
  if (is_idle && !may_restart_) return leave();
  AgentSignalled news{assignment_.agent, signal};
  if (is_idle) news.finished_attempt = last_attempt_;
  send_up(encode(news));
}

// The job goes on without a silent host, whose ranks must be gone by then even if we are frozen.
void Agent::keep_lease() {
  renew_lease(ticket_.heartbeat_timeout + grace_when_orphaned);
  lease_timer_.start_at_next_tick(1s, [this] { keep_lease(); });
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
  if (!(may_restart_ ? busy_children_.empty() : children_->empty())) return;
  if (reported_done_) return;
  attempt_->send_last_calls();
  reported_done_ = true;
  if (!may_restart_) return send_up(encode(SubtreeDone{}));
  if (attempt_->has_remains()) stuck_.push_back(assignment_.agent);
  send_up(encode(AttemptDone{stuck_}));
}

}  // namespace xrun
