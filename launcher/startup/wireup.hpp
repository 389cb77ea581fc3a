#pragma once

#include "launcher/startup/failed_calls.hpp"
#include "launcher/startup/forming_tree.hpp"
#include "launcher/startup/node_setup.hpp"

namespace xrun {

// What the root decides during start-up. Agents are directed to their parents and check in through
// them. Then the GPUs are settled, and in a round of probes the addresses are proved. If nodes are
// left out, the others probe again. It owns no socket or clock.
class Wireup {
 public:
  // Sends one answer to an agent that has announced itself. Destroying it ends that call.
  using Answer = std::function<void(const Frame&)>;

  struct Effects {
    std::function<void(const Diagnostic&)> say;
    // To an agent that hangs from the root.
    std::function<void(int child, const Frame&)> send;
    // Replaces what was pending.
    std::function<void(Duration, std::function<void()>)> start_timer;
    // What the starter knows.
    std::function<std::optional<int>(const std::string& name_in_scheduler)> node_named;
    std::function<std::optional<int>(int node)> gpus_held;

    // An orphan and its subtree may do so twice.
    std::function<void(int node)> on_check_in;
    // From 1.
    std::function<void(int round)> on_round;
    // If it is set and agrees, these nodes are left out and their fault fails nothing else.
    std::function<bool(const std::vector<int>& nodes, const Diagnostic& fault)> may_go_without;
    std::function<void(int node)> on_left_out;
    // One of these two is called, and then nothing else.
    std::function<void(int status, const Diagnostic&)> on_failure;
    std::function<void()> on_ready;
  };

  struct Roles {
    AgentId first_agent{};     // node 0's; the others' follow it
    bool has_witness = false;  // node 0 is only there to prove the others' addresses
    bool witness_probes = true;
  };

  // Throws on bad input. What the references name must outlive it.
  Wireup(const Options& options, const Plan& plan, const Environment& environment, Roles roles,
         Effects effects);

  // Agents that lose their parent after their assignment are to call there.
  void name_adopter(Contact root) { adopter_ = std::move(root); }

  // These four throw ProtocolError for a message that is out of turn.
  void take_announcement(const Announcement& announcement, Answer answer);
  // The node that has called the root with this first frame.
  int identify(const Frame& first) const;
  // The root has kept that link, which admits() has allowed.
  void take_caller(int node, const Frame& first);
  void from_child(int child, const Frame& frame);

  bool admits(int node) const;

  // Goes on without these nodes if it may, and otherwise fails.
  void blame(const std::vector<int>& nodes, int status, const Diagnostic& fault);
  // Ends the calls that wait for an answer.
  void stop();

  // The nodes that the current stage waits for, without those that only wait for them.
  std::vector<int> awaited() const;
  bool all_have_called() const;
  const FormingTree& tree() const { return tree_; }
  const NodeSetup& setup() const { return setup_; }
  AgentId agent_of(int node) const { return AgentId{number_of(roles_.first_agent) + node}; }
  int node_of(AgentId agent) const;

 private:
  int node_of(const std::optional<int>& node, const std::string& name_in_scheduler) const;
  std::optional<Contact> parent_contact(int node) const;
  void direct(int node);
  void take_check_in(int node, CheckIn message);
  void take_report(const ProbeReport& report);
  void take_fault(const StartFault& fault);
  void take_loss(int child, const AgentLost& lost);
  bool leave_out(const std::vector<int>& nodes, int status, const Diagnostic& fault);
  void dismiss(int node, int top) const;
  void fail_start(int status, const Diagnostic& fault);
  void advance();
  bool settle_gpus();
  void begin_round();
  void conclude_round();

  const Options& options_;
  const Plan& plan_;
  const Environment& environment_;
  Roles roles_;
  Effects effects_;
  FormingTree tree_;
  NodeSetup setup_;
  FailedCalls failed_calls_;
  std::optional<Contact> adopter_;
  std::multimap<int, Answer> waiting_;  // by node, for its parent to call
  int round_ = 0;
  bool needs_round_ = true;  // the tree has changed since the last began
  std::vector<bool> has_reported_;
  int reports_ = 0;
  bool is_over_ = false;
};

}  // namespace xrun
