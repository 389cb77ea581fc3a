// Between the xruns of a job that has one on each node. See docs/protocol.md.
#pragma once

#include "rendezvous/protocol/job_messages.hpp"
#include "rendezvous/protocol/ticket.hpp"

namespace xrun {

// A member's first words to the launcher.
struct JoinRequest {
  static constexpr MessageType type = MessageType::join_request;
  std::string version = version_line();  // first, so that any version can read it
  std::string nonce;                     // by which a launcher knows a call from itself
  std::string host;
  std::optional<int> node_rank;
  int least_nodes = 1;
  int most_nodes = 1;
  int ranks = 0;
  NodeCommand command;

  static auto fields(auto& m) {
    return std::tie(m.version, m.nonce, m.host, m.node_rank, m.least_nodes, m.most_nodes, m.ranks,
                    m.command);
  }
};

// What a member is to exit with. Every version must be able to read it.
struct JobEnded {
  static constexpr MessageType type = MessageType::job_ended;
  int status = 0;
  std::string reason;
  bool was_printed = true;  // by the launcher

  static auto fields(auto& m) { return std::tie(m.status, m.reason, m.was_printed); }
};

// From a member: what its agent has written to stderr, or how that failed.
struct AgentNews {
  static constexpr MessageType type = MessageType::agent_news;
  std::string errors;
  std::optional<std::string> failure;

  static auto fields(auto& m) { return std::tie(m.errors, m.failure); }
};

// From an agent to its member.
struct AttemptBegan {
  static constexpr MessageType type = MessageType::attempt_began;
  int node = 0;
  Launch launch;

  static auto fields(auto& m) { return std::tie(m.node, m.launch); }
};

// A member's ranks have printed something, so the job is not silent.
using OutputSeen = EmptyMessage<MessageType::output_seen>;

}  // namespace xrun
