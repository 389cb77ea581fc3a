#pragma once

#include <functional>

#include "rendezvous/protocol/wireup_messages.hpp"

namespace xrun {

// What an agent decides on its way into the tree: whom to call, what to say first, and how to carry
// out an assignment. It owns no socket or clock.
class Registrant {
 public:
  using SendUp = std::function<void(const Frame&)>;
  // With no address, `failure` says what happened at each.
  using OnProbed = std::function<void(std::vector<IpAddress> proved, const std::string& failure)>;
  // What the host can offer, as a report without proofs, or else why it cannot take part.
  using OnPrepared = std::function<void(ProbeReport, const std::optional<Diagnostic>& refusal)>;

  struct Effects {
    // Returns the port. It is called once at most.
    std::function<int()> listen;
    // The root's answers go to take_directions().
    std::function<void(const Announcement&)> announce;
    // The contact may be the root's. With none, it is the root by the way that the ticket gives.
    std::function<void(const std::optional<Contact>&)> call;
    std::function<void(int node)> on_numbered;
    // For the first assignment. It may call back at once.
    std::function<void(const Assignment&, OnPrepared)> prepare;
    std::function<void(const Contact&, OnProbed)> probe;
  };

  // The ticket must outlive it.
  Registrant(const Ticket& ticket, Effects effects, SendUp send_up);

  // `own` lacks only the port.
  void begin(CheckIn own);
  void take_directions(const Directions& directions);
  // The parent has not answered. The root is called, and told why.
  void give_up_on_parent(const std::string& failure);
  // For an agent whose parent is lost. False if the root would neither take it in nor want to hear.
  bool call_root_instead(const std::string& reason);
  // What to say on a new link.
  std::vector<Frame> introduction();
  void take_assignment(Assignment assignment, int round, const std::optional<Contact>& adopter);

  // The node that the caller's first frame names, if that may be this agent's child.
  std::optional<AgentId> child_behind(const Frame& first) const;
  const std::optional<Assignment>& assignment() const { return assignment_; }
  const std::optional<int>& node() const { return check_in_.node; }
  // Nothing while the agent cannot know it, which is only where it can have no children.
  std::optional<AgentId> agent() const;
  bool has_adopter() const { return adopter_.has_value(); }
  bool hangs_from_root() const { return !parent_; }

 private:
  void set_node(int node);
  void call(std::optional<Contact> parent);
  void take_probe(const Contact& peer, std::vector<IpAddress> proved, const std::string& failure);
  StartFault cannot_reach(const Contact& peer, const std::string& failure) const;
  void report_if_done();

  const Ticket& ticket_;
  Effects effects_;
  SendUp send_up_;
  CheckIn check_in_;
  std::optional<Contact> parent_;  // none: the root
  std::optional<StartFault> unreached_parent_;
  std::optional<Contact> adopter_;
  std::optional<Assignment> assignment_;
  bool is_prepared_ = false;
  ProbeReport report_;
  size_t probes_left_ = 0;
};

}  // namespace xrun
