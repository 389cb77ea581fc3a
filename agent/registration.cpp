#include "agent/registration.hpp"

#include <unistd.h>

#include "agent/binding/gpus.hpp"
#include "agent/process/guardian.hpp"
#include "common/error.hpp"
#include "common/text/text.hpp"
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
      environment_(environment),
      handlers_(std::move(handlers)),
      key_(ticket.job_id, ticket.key),
      root_(ticket.root),
      follows_suspension_(must_follow_suspension(environment)) {
  if (!root_) {
    local_root_ = std::make_unique<Link>(loop, std::move(input));
  } else if (input) {
    lifeline_.emplace(loop, std::move(input));
    watch_lifeline();
  }
}

Registrant::Effects Registration::effects() {
  return {.listen = [this] { return listen(); },
          .announce = std::bind_front(&Registration::announce, this),
          .call = std::bind_front(&Registration::call, this),
          .on_numbered =
              [this](int node) {
                if (listener_) listener_->set_node(node);
              },
          .prepare = std::bind_front(&Registration::prepare, this),
          .probe =
              [this](const Contact& peer, const Registrant::OnProbed& on_probed) {
                dialers_.emplace_back(loop_, key_, peer, Dialer::Goal::every_address,
                                      ticket_.dial_timeout, [on_probed](Dialer::Result result) {
                                        on_probed(std::move(result.proved), result.failure);
                                      });
              }};
}

void Registration::begin(Registrant& registrant) {
  registrant_ = &registrant;
  CheckIn own{.node = ticket_.node, .name_in_scheduler = host_name_in_scheduler(environment_)};
  own.remark_on_limits = adopt_soft_limits(ticket_.limits);
  own.interfaces = candidate_interfaces(ticket_);
  if (ticket_.find_gpus) own.gpus = find_node_gpus(environment_);
  registrant.begin(std::move(own));
}

int Registration::listen() {
  listener_.emplace(loop_, key_, Listener::unknown_node, ticket_.loopback_only, ticket_.ports,
                    std::bind_front(&Registration::admit_child, this));
  return listener_->port();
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

void Registration::announce(const Announcement& announcement) {
  const auto on_answer = std::bind_front(&Registration::take_answer, this);
  if (local_root_) {
    local_root_->send(encode(announcement));
    return local_root_->receive(on_answer, [this](const std::string&) {
      local_root_.reset();
      if (!registrant_->assignment()) handlers_.on_dismissed();
    });
  }
  const auto take_call = [this, on_answer](Dialer::Result result) {
    reached_root(result);
    inquiry_ = std::move(result.call);
    inquiry_->keep_alive();
    inquiry_->receive(on_answer, [this](const std::string&) { handlers_.on_dismissed(); });
    take_answer(result.answer);
  };
  dialers_.emplace_back(loop_, key_, *root_, Dialer::Goal::first_answer, ticket_.dial_timeout,
                        take_call, encode(announcement));
}

void Registration::take_answer(const Frame& frame) {
  if (frame.type == MessageType::dismissal) return handlers_.on_dismissed();
  const auto directions = decode<Directions>(frame);
  if (directions.parent) inquiry_.reset();
  registrant_->take_directions(directions);
}

void Registration::call(const std::optional<Contact>& peer) {
  if (peer && peer->node != root_node) {
    dialers_.emplace_back(loop_, key_, *peer, Dialer::Goal::first_link, ticket_.dial_timeout,
                          [this](Dialer::Result result) {
                            if (result.link) return hand_on(std::move(result.link));
                            registrant_->give_up_on_parent(result.failure);
                          });
  } else if (root_ || peer) {
    call_root(root_ ? *root_ : *peer);
  } else if (local_root_) {
    hand_on(std::move(local_root_));
  } else {
    handlers_.on_dismissed();
  }
}

void Registration::call_root(const Contact& root) {
  dialers_.emplace_back(loop_, key_, root, Dialer::Goal::first_link, ticket_.dial_timeout,
                        [this](Dialer::Result result) {
                          if (root_ && !has_reached_root_) reached_root(result);
                          result.link ? hand_on(std::move(result.link)) : handlers_.on_dismissed();
                        });
}

void Registration::reached_root(const Dialer::Result& result) {
  if (result.proved.empty()) {
    fail(Cause::unreachable, "cannot reach the launcher on {} {}; {}", root_->host, result.failure,
         ticket_.nics.empty() ? "behind a firewall, open some ports and give them as --port-range"
                              : "does --nic name a network that joins these hosts?");
  }
  has_reached_root_ = true;
  // Another call then costs the root one handshake, and fails at once if it has gone.
  std::erase_if(root_->interfaces,
                [&](const Interface& each) { return each.address != result.proved.front(); });
}

void Registration::hand_on(std::unique_ptr<Link> parent) {
  // A call that brought the ticket would cost the launcher a descriptor for the rest of the job.
  if (lifeline_ && lifeline_->get() != STDIN_FILENO) lifeline_.reset();
  if (lifeline_) lifeline_->when_readable([] {});
  const bool is_root = registrant_->hangs_from_root();
  parent->keep_heartbeat(ticket_.heartbeat_timeout, Link::Peer::parent);
  // A job that can go on without a frozen parent has no other way to tell its children.
  if (!is_root && ticket_.may_lose_agents && !follows_suspension_) parent->stop_excusing_parent();
  parent->on_beat([this, is_root, &link = *parent](Duration silence) {
    const bool suspended = follows_suspension_ && link.peer_seems_suspended();
    if (std::exchange(parent_is_suspended_, suspended) != suspended) {
      handlers_.on_parent_suspension(suspended);
    }
    if (is_root) return;
    // The launcher has given up on a frozen parent, which will never tell us.
    if (starter_has_gone()) link.stop_excusing_parent();
    tell_of_silence(silence);
  });
  handlers_.on_parent(std::move(parent));
}

// Early, so that the launcher knows by the time that the parent gives up on us.
void Registration::tell_of_silence(Duration silence) {
  const bool is_silent = silence >= ticket_.heartbeat_timeout / 4;
  if (std::exchange(parent_is_silent_, is_silent) == is_silent) return;
  write_all(STDERR_FILENO, parent_silence_line(registrant_->node().value(), is_silent) + "\n");
}

void Registration::prepare(const Assignment& assignment,
                           const Registrant::OnPrepared& on_prepared) {
  if (const auto why = ticket_.check_gpus ? reason_to_refuse(assignment.gpus) : ""; !why.empty())
    return on_prepared({}, Diagnostic(why, Cause::gpu_fault));
  handlers_.on_assigned(assignment);
  held_ports_ = HeldPorts(assignment.ports_to_hold, ticket_.ports);
  const auto finish = [this, on_prepared](std::vector<NameTarget> targets) {
    on_prepared({.held_ports = held_ports_.ports(), .name_targets = std::move(targets)}, {});
  };
  if (assignment.names_to_check.empty()) return finish({});
  name_check_.emplace(loop_, assignment.names_to_check, finish);
}

void Registration::admit_child(std::unique_ptr<Link>& link, const Frame& first) {
  const std::optional<AgentId> child = registrant_->child_behind(first);
  if (!child) return;
  link->keep_heartbeat(ticket_.heartbeat_timeout, Link::Peer::child);
  handlers_.on_child(*child, std::move(link), first);
}

}  // namespace xrun
