// From an agent's start until it has its place in the tree. See docs/protocol.md.
#pragma once

#include "common/cpu/cpu_placement.hpp"
#include "common/error.hpp"
#include "common/gpu/node_gpus.hpp"
#include "common/net/interfaces.hpp"
#include "common/net/socket.hpp"
#include "common/os/environment.hpp"
#include "common/os/resource_limits.hpp"
#include "rendezvous/protocol/framework_setup.hpp"
#include "rendezvous/protocol/stream_setup.hpp"
#include "rendezvous/protocol/tree_shape.hpp"
#include "rendezvous/protocol/wire.hpp"

namespace xrun {

// Where somebody listens, by their own account.
struct Contact {
  int node = root_node;
  std::string host;
  int port = 0;
  std::vector<Interface> interfaces;

  static auto fields(auto& m) { return std::tie(m.node, m.host, m.port, m.interfaces); }
};

struct Ticket {
  static constexpr MessageType type = MessageType::ticket;
  std::string job_id;
  std::string key;
  std::optional<int> node;      // none: it serves many agents, known by their hosts' names
  std::optional<Contact> root;  // none: the launcher is at the other end of stdin
  TreeShape tree;
  bool loopback_only = false;  // the whole job is on one machine
  std::vector<std::string> nics;
  PortRange ports;
  Duration dial_timeout{};
  Duration heartbeat_timeout{};
  bool find_gpus = true;
  bool check_gpus = true;         // refuse a failed GPU
  std::vector<SoftLimit> limits;  // none where a scheduler or inheritance sets them
  bool has_member = false;  // stdin leads to an xrun that has joined, and prints this node's output
  bool may_lose_agents = false;  // the job goes on without some, and the root takes their children

  static auto fields(auto& m) {
    return std::tie(m.job_id, m.key, m.node, m.root, m.tree, m.loopback_only, m.nics, m.ports,
                    m.dial_timeout, m.heartbeat_timeout, m.find_gpus, m.check_gpus, m.limits,
                    m.has_member, m.may_lose_agents);
  }
};

// A listener's first words: the key has proved the job, and this proves the peer.
struct Greeting {
  static constexpr MessageType type = MessageType::greeting;
  int node = root_node;

  static auto fields(auto& m) { return std::tie(m.node); }
};

// Asks the root for a parent. It is signed but not encrypted, and so are the answers.
struct Announcement {
  static constexpr MessageType type = MessageType::announcement;
  std::optional<int> node;
  std::string name_in_scheduler;  // of its host
  int port = 0;
  std::vector<Interface> interfaces;

  static auto fields(auto& m) {
    return std::tie(m.node, m.name_in_scheduler, m.port, m.interfaces);
  }
};

struct Directions {
  static constexpr MessageType type = MessageType::directions;
  int node = 0;
  // None: it has yet to announce itself, and more Directions follow. The root's has only its
  // number.
  std::optional<Contact> parent;

  static auto fields(auto& m) { return std::tie(m.node, m.parent); }
};

struct CheckIn {
  static constexpr MessageType type = MessageType::check_in;
  std::optional<int> node;
  std::string name_in_scheduler;  // of its host
  int port = 0;
  std::vector<Interface> interfaces;
  NodeGpus gpus;
  std::string remark_on_limits;

  static auto fields(auto& m) {
    return std::tie(m.node, m.name_in_scheduler, m.port, m.interfaces, m.gpus, m.remark_on_limits);
  }
};

// Where each node runs an xrun, that node's ranks run what it was given.
struct NodeCommand {
  std::vector<std::string> argv;
  std::string directory;
  uint32_t umask = 022;
  Environment forced;
  CpuPlacement cpus;
  TorchrunSetup torchrun;
  StreamSetup streams;

  static auto fields(auto& m) {
    return std::tie(m.argv, m.directory, m.umask, m.forced, m.cpus, m.torchrun, m.streams);
  }
};

struct Assignment {
  int node = 0;
  AgentId agent{};
  std::string host;
  NodeGpus gpus;
  std::vector<Contact> probes;
  int ports_to_hold = 0;  // for the frameworks' servers
  std::vector<std::string> names_to_check;
  std::optional<NodeCommand> command;

  static auto fields(auto& m) {
    return std::tie(m.node, m.agent, m.host, m.gpus, m.probes, m.ports_to_hold, m.names_to_check,
                    m.command);
  }
};

// Those of one subtree, in the order of their nodes, so the receiver's own comes first.
struct Assignments {
  static constexpr MessageType type = MessageType::assignments;
  int round = 0;
  std::optional<Contact> adopter;  // whom to call if a parent is lost; none: leave
  std::vector<Assignment> list;

  static auto fields(auto& m) { return std::tie(m.round, m.adopter, m.list); }
};

// The addresses at which a node answered.
struct Proof {
  int node = 0;
  std::vector<IpAddress> addresses;

  static auto fields(auto& m) { return std::tie(m.node, m.addresses); }
};

struct ProbeReport {
  static constexpr MessageType type = MessageType::probe_report;
  int node = 0;
  int round = 0;
  std::vector<Proof> proofs;
  std::vector<int> held_ports;
  std::vector<NameTarget> name_targets;

  static auto fields(auto& m) {
    return std::tie(m.node, m.round, m.proofs, m.held_ports, m.name_targets);
  }
};

// A node cannot take part, or cannot reach another.
struct StartFault {
  static constexpr MessageType type = MessageType::start_fault;
  int node = 0;
  std::optional<int> unreached;
  std::string text;  // why, or what happened at each of that node's addresses
  Cause cause = Cause::other;

  static auto fields(auto& m) { return std::tie(m.node, m.unreached, m.text, m.cause); }
};

// An agent that has lost its parent says this to the root.
struct Attach {
  static constexpr MessageType type = MessageType::attach;
  AgentId agent{};

  static auto fields(auto& m) { return std::tie(m.agent); }
};

using Attached = EmptyMessage<MessageType::attached>;

}  // namespace xrun
