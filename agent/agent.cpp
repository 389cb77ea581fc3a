#include "agent/agent.hpp"

#include "agent/node_command.hpp"
#include "agent/process/guardian.hpp"
#include "agent/spare_preloading.hpp"
#include "common/error.hpp"
#include "rendezvous/protocol/join_messages.hpp"
#include "rendezvous/protocol/wait_report.hpp"

namespace xrun {
namespace {

constexpr int own_output = root_node;  // as a source of output: no child has this number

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
                    {.on_assigned = [this](const Assignment& own) { assignment_ = own; },
                     .on_child =
                         [this](AgentId child, auto link, const Frame& first) {
                           if (leaving_) return;
                           children_.add(child, std::move(link));
                           tree_.add_child(child);
                           tree_.from_child(child, first);
                         },
                     .on_parent = std::bind_front(&Agent::adopt_parent, this),
                     .on_dismissed = [this] { leave(); },
                     .on_parent_suspension =
                         [this](bool suspended) {
                           if (attempt_) from_parent(encode(Signal{suspended ? SIGSTOP : SIGCONT}));
                         }}),
      children_(ticket_.tree, {.on_frame = std::bind_front(&Agent::from_child, this),
                               .on_fewer = [this] { finish_if_done(); }}),
      tree_(ticket_, tree_effects()),
      output_queue_(std::bind_front(&Agent::send_output, this),
                    std::bind_front(&Agent::output_moved_on, this)),
      output_pump_(
          loop_,
          [this](RankId rank, Stream stream, std::string_view bytes) {
            return attempt_->rank_wrote(rank, stream, bytes);
          },
          [this](Frame frame) { output_queue_.push(own_output, std::move(frame)); }),
      health_check_(loop_, ticket_, environment_,
                    [this](const HealthReport& report) { send_up(encode(report)); }) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    signals_.emplace_back(loop_, signal, [this, signal] { tree_.take_signal(signal); });
  }
  registration_.begin(tree_.registrant());
  if (ticket_.may_lose_agents && ticket_.heartbeat_timeout > 0s) keep_lease();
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

TreeNode::Effects Agent::tree_effects() {
  return {.registration = registration_.effects(),
          .to_parent =
              [this](Frame frame) {
                if (parent_) parent_->send(std::move(frame));
              },
          .broadcast = std::bind_front(&ChildLinks::broadcast, &children_),
          .send_toward = std::bind_front(&ChildLinks::send_toward, &children_),
          .close_child = std::bind_front(&ChildLinks::close, &children_),
          .has_children = [this] { return !children_.empty(); },
          .start_timer = std::bind_front(&Timer::start, &batch_timer_),
          .on_linked =
              [this] {
                orphan_timer_.cancel();
                if (!member_) output_queue_.set_credit(output_window);
              },
          .on_launch = std::bind_front(&Agent::prepare_launch, this),
          .start_attempt = std::bind_front(&Agent::start_attempt, this),
          .check_health =
              [this](HealthQuery query) {
                attempt_.reset();
                health_check_.answer(std::move(query), assignment_);
              },
          .signal_ranks = std::bind_front(&OutsideSignals::from_launcher, &outside_signals_),
          .on_progress = [this] { finish_if_done(); },
          .leave = [this] { leave(); }};
}

void Agent::adopt_parent(std::unique_ptr<Link> parent) {
  if (leaving_) return;
  parent_ = std::move(parent);
  parent_->receive([this](const Frame& frame) { from_parent(frame); },
                   std::bind_front(&Agent::lose_parent, this));
  tree_.parent_answered();
}

// The root counts on the subtree's ranks ending soon, unless it hears from us again.
void Agent::lose_parent(const std::string& reason) {
  parent_.reset();
  if (!member_) output_queue_.set_credit(0);
  // The next attempt may have begun, and these ranks must not save a checkpoint over its own.
  if (was_frozen()) tree_.kill_ranks_below();
  orphan_timer_.start(grace_when_orphaned, [this] { tree_.kill_ranks_below(); });
  tree_.lose_parent(reason);
}

void Agent::from_parent(const Frame& frame) {
  if (frame.type == LearnedModules::type) {
    children_.broadcast(frame);
    return preloader_.learn(decode<LearnedModules>(frame));
  }
  if (frame.type == Resize::type) {
    children_.broadcast(frame);
    if (!ticket_.has_member) resize(frame);  // a member has a terminal of its own, or none
    return;
  }
  if (frame.type != Credit::type) return tree_.from_parent(frame);
  output_queue_.add_credit(decode<Credit>(frame).amount);
  finish_if_done();
}

void Agent::from_member(const Frame& frame) {
  if (frame.type == Credit::type) return from_parent(frame);
  if (frame.type == JobEnded::type) return leave();
  if (frame.type == Resize::type) return resize(frame);
  if (is_for_keyboard(frame.type)) return tree_.from_ranks(frame);
  if (frame.type == SpawnFrame::type) {
    if (attempt_) attempt_->deliver(decode<SpawnFrame>(frame));
    return;
  }
  if (frame.type == Signal::type)
    return outside_signals_.from_launcher(decode<Signal>(frame).signal);
  if (decode<Stop>(frame).signal != SIGKILL) return tree_.take_signal(decode<Stop>(frame).signal);
  if (attempt_) attempt_->stop(SIGKILL, 0s);
  leave();
}

void Agent::from_child(AgentId child, Frame frame) {
  if (frame.type == Output::type) return output_queue_.push(number_of(child), std::move(frame));
  tree_.from_child(child, std::move(frame));
}

// The kernel signals nobody, since the terminals control no session.
void Agent::resize(const Frame& frame) {
  const WindowSize window = decode<Resize>(frame).window;
  if (output_pump_.window() == window) return;
  output_pump_.resize(window);
  if (attempt_) attempt_->from_parent(encode(Signal{SIGWINCH}));
}

void Agent::prepare_launch(Launch& message) {
  if (assignment_.command) adopt_command(*assignment_.command, message);
  if (!message.node_of_agent(assignment_.agent))
    preload_as_spare(preloader_, loop_, environment_, ticket_, assignment_, message);
}

Attempt& Agent::start_attempt(Launch message, int node, int children) {
  if (member_) member_->send(encode(AttemptBegan{node, message}));
  Assignment assignment = assignment_;
  assignment.node = node;
  return attempt_.emplace(
      Attempt::Context{.loop = loop_,
                       .preloader = preloader_,
                       .ticket = ticket_,
                       .environment = environment_,
                       .output = output_pump_,
                       .agent = assignment_.agent,
                       .children = children,
                       .to_parent = std::bind_front(&TreeNode::from_ranks, &tree_),
                       .to_keyboard =
                           [this](const Frame& frame) {
                             member_ ? member_->send(frame) : tree_.from_ranks(frame);
                           },
                       .on_over = [this] { finish_if_done(); }},
      std::move(assignment), std::move(message));
}

void Agent::output_moved_on(int source, int64_t cost) {
  if (source == own_output) {
    output_pump_.return_credit(cost);
  } else {
    children_.return_credit(AgentId{source}, cost);
  }
}

void Agent::send_output(Frame frame) {
  member_ ? member_->send(std::move(frame)) : send_up(std::move(frame));
}

// The job goes on without a silent host, whose ranks must be gone by then even if we are frozen.
void Agent::keep_lease() {
  earlier_renewal_ = std::exchange(last_renewal_, Clock::now()).value_or(Clock::now());
  renew_lease(ticket_.heartbeat_timeout + grace_when_orphaned);
  lease_timer_.start_at_next_tick(1s, [this] { keep_lease(); });
}

// By the renewal before the last, since a process that wakes may renew before it reads its link.
bool Agent::was_frozen() const {
  constexpr Duration two_ticks = 2s;
  return earlier_renewal_ &&
         Clock::now() - *earlier_renewal_ > ticket_.heartbeat_timeout + two_ticks;
}

void Agent::leave() {
  orphan_timer_.cancel();
  leaving_ = true;
  parent_.reset();
  children_.close_all();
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
  if (output_queue_.empty()) tree_.report_if_done();
}

}  // namespace xrun
