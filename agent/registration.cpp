#include "agent/registration.hpp"

#include <unistd.h>

#include "agent/binding/gpus.hpp"
#include "agent/process/guardian.hpp"
#include "common/error.hpp"
#include "common/text/text.hpp"
#include "rendezvous/protocol/job_messages.hpp"
#include "scheduler_adapters/schedulers.hpp"
#include "scheduler_adapters/start/parent_silence.hpp"

namespace xrun {
namespace {

std::vector<Interface> candidate_interfaces(const Ticket& ticket) {
  if (ticket.nics.empty() && (ticket.loopback_only || ticket.tree.nodes == 1)) {
    return {loopback_interface()};
  }
  const std::vector<Interface> all = list_interfaces();
  std::vector<Interface> selected = select_interfaces(all, ticket.nics);
  if (selected.empty()) {
    fail(Cause::no_interface, "no interface matches --nic {}; there are {}", join(ticket.nics, ","),
         describe(all));
  }
  return selected;
}

}  // namespace

Registration::Registration(const EventLoop& loop, const Ticket& ticket, Fd input,
                           const Environment& environment, Handlers handlers)
    : loop_(loop),
      ticket_(ticket),
      handlers_(std::move(handlers)),
      key_(ticket.job_id, ticket.key),
      follows_suspension_(must_follow_suspension(environment)) {
  check_in_.node = ticket.node;
  check_in_.name_in_scheduler = host_name_in_scheduler(environment);
  check_in_.remark_on_limits = adopt_soft_limits(ticket.limits);
  check_in_.interfaces = candidate_interfaces(ticket);
  if (ticket.find_gpus) check_in_.gpus = find_node_gpus(environment);
  if (!ticket.root) {
    check_in(std::make_unique<Link>(loop, std::move(input)));
    return;
  }
  if (input) {
    lifeline_.emplace(loop, std::move(input));
    watch_lifeline();
  }
  dialers_.emplace_back(
      loop, key_, *ticket.root, Dialer::Goal::first_link, ticket.dial_timeout,
      [this](Dialer::Result result) {
        if (!result.link) {
          fail(Cause::unreachable, "cannot reach the launcher on {} {}; {}", ticket_.root->host,
               result.failure,
               ticket_.nics.empty()
                   ? "behind a firewall, open some ports and give them as --port-range"
                   : "does --nic name a network that joins these hosts?");
        }
        check_in(std::move(result.link));
      });
}

// Until there is a link, the end of stdin is the only way to hear that the job is off.
void Registration::watch_lifeline() {
  lifeline_->when_readable([this] {
    char ignored[256];
    if (read_available(lifeline_->get(), ignored, sizeof ignored) == 0) {
      handlers_.on_dismissed();
    } else {
      watch_lifeline();
    }
  });
}

void Registration::check_in(std::unique_ptr<Link> root) {
  // A call that brought the ticket would cost the launcher a descriptor for the rest of the job.
  if (lifeline_ && lifeline_->get() != STDIN_FILENO) lifeline_.reset();
  if (lifeline_) lifeline_->when_readable([] {});
  // No sooner, or a call to an address that both hosts have, such as docker0's, could reach this
  // listener and wait for it as for a suspended launcher.
  if (ticket_.tree.nodes > 1) {
    listener_.emplace(loop_, key_, Listener::unknown_node, ticket_.loopback_only, ticket_.ports,
                      std::bind_front(&Registration::admit_child, this));
    check_in_.port = listener_->port();
  }
  root_ = std::move(root);
  root_->send(encode(check_in_));
  root_->keep_heartbeat(ticket_.heartbeat_timeout, Link::Peer::parent);
  root_->receive(
      [this](const Frame& frame) {
        if (assignment_) reject_unexpected(frame);
        take_assignment(decode<Assignment>(frame));
      },
      [this](const std::string&) {
        // The root lets go of an agent that has reported and has another parent.
        if (!assignment_ || steps_left_ > 0) handlers_.on_dismissed();
      });
}

void Registration::take_assignment(Assignment assignment) {
  if (const auto why = ticket_.check_gpus ? reason_to_refuse(assignment.gpus) : ""; !why.empty()) {
    return root_->send(encode(Failure{.status = exit_status::own_failure,
                                      .text = assignment.host + ": " + why,
                                      .cause = Cause::gpu_fault}));
  }
  assignment_ = std::move(assignment);
  handlers_.on_assigned(*assignment_);
  if (listener_) listener_->set_node(assignment_->node);
  held_ports_ = HeldPorts(assignment_->ports_to_hold, ticket_.ports);
  probe_report_.held_ports = held_ports_.ports();

  steps_left_ = assignment_->probes.size() + (assignment_->parent ? 1 : 0) + 1;
  for (const Contact& peer : assignment_->probes) {
    dial(peer, Dialer::Goal::every_address, [this, node = peer.node](Dialer::Result result) {
      probe_report_.proofs.push_back({node, std::move(result.proved)});
      finish_step();
    });
  }
  if (!assignment_->names_to_check.empty()) {
    ++steps_left_;
    name_check_.emplace(loop_, assignment_->names_to_check, [this](auto targets) {
      probe_report_.name_targets = std::move(targets);
      finish_step();
    });
  }
  if (assignment_->parent) {
    dial(*assignment_->parent, Dialer::Goal::first_link,
         [this](Dialer::Result result) { attach(std::move(result.link)); });
  }
  finish_step();
}

void Registration::dial(const Contact& peer, Dialer::Goal goal, const Dialer::OnDone& on_success) {
  dialers_.emplace_back(
      loop_, key_, peer, goal, ticket_.dial_timeout,
      [this, on_success, host = peer.host](Dialer::Result result) {
        if (!result.proved.empty()) return on_success(std::move(result));
        report({fmt::format("cannot reach {} {}", host, result.failure), Cause::unreachable});
      });
}

void Registration::attach(std::unique_ptr<Link> parent) {
  parent_ = std::move(parent);
  parent_->send(encode(Attach{assignment_->agent}));
  parent_->keep_heartbeat(ticket_.heartbeat_timeout, Link::Peer::parent);
  parent_->receive(
      [this](const Frame& frame) {
        decode<Attached>(frame);
        finish_step();
      },
      [this](const std::string& reason) {
        report(fmt::format("lost contact with {}: {}", assignment_->parent->host, reason));
      });
}

void Registration::finish_step() {
  if (--steps_left_ > 0) return;
  root_->send(encode(probe_report_));
  watch_parent(parent_ ? *parent_ : *root_);
  handlers_.on_parent(std::move(parent_ ? parent_ : root_));
}

void Registration::call_adopter() {
  const Contact adopter = std::exchange(assignment_->adopter, {}).value();
  assignment_->parent.reset();
  const auto take_call = [this](Dialer::Result result) {
    if (!result.link) return handlers_.on_dismissed();
    root_ = std::move(result.link);
    root_->send(encode(Attach{assignment_->agent}));
    root_->keep_heartbeat(ticket_.heartbeat_timeout, Link::Peer::parent);
    root_->receive(
        [this](const Frame& frame) {
          decode<Attached>(frame);
          watch_parent(*root_);
          handlers_.on_parent(std::move(root_));
        },
        [this](const std::string&) { handlers_.on_dismissed(); });
  };
  dialers_.emplace_back(loop_, key_, adopter, Dialer::Goal::first_link, ticket_.dial_timeout,
                        take_call);
}

void Registration::watch_parent(Link& parent) {
  parent.on_beat([this, &parent](Duration silence) {
    const bool suspended = follows_suspension_ && parent.peer_seems_suspended();
    if (std::exchange(parent_is_suspended_, suspended) != suspended) {
      handlers_.on_parent_suspension(suspended);
    }
    if (!assignment_->parent) return;  // it is the launcher
    // The launcher has given up on a frozen parent, which will never tell us.
    if (starter_has_gone()) parent.stop_excusing_parent();
    tell_of_silence(silence);
  });
}

// Early, so that the launcher knows by the time that the parent gives up on us.
void Registration::tell_of_silence(Duration silence) {
  const bool is_silent = silence >= ticket_.heartbeat_timeout / 4;
  if (std::exchange(parent_is_silent_, is_silent) == is_silent) return;
  write_all(STDERR_FILENO, parent_silence_line(assignment_->node, is_silent) + "\n");
}

void Registration::admit_child(std::unique_ptr<Link>& link, const Frame& first) {
  const AgentId child = decode<Attach>(first).agent;
  if (!assignment_ || ticket_.tree.parent_of(child) != assignment_->agent) return;
  link->send(encode(Attached{}));
  link->keep_heartbeat(ticket_.heartbeat_timeout, Link::Peer::child);
  handlers_.on_child(child, std::move(link));
}

void Registration::report(const Diagnostic& message) {
  root_->send(encode(Failure{.status = exit_status::own_failure,
                             .text = assignment_->host + " " + message.text,
                             .cause = message.cause}));
}

}  // namespace xrun
