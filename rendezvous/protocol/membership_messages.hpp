// Between attempts: which agents stay, and whether their hosts are fit. See docs/protocol.md.
#pragma once

#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// The agent is to leave. If it is named, its children find another parent.
struct Dismissal {
  static constexpr MessageType type = MessageType::dismissal;
  std::optional<AgentId> agent;  // none: every agent below

  static auto fields(auto& m) { return std::tie(m.agent); }
};

// Every agent answers. It checks its host only once for each attempt.
struct HealthQuery {
  static constexpr MessageType type = MessageType::health_query;
  std::string command;  // empty: only the GPUs are checked
  Launch launch;        // of the coming attempt, which has no nodes yet

  static auto fields(auto& m) { return std::tie(m.command, m.launch); }
};

struct HealthReport {
  static constexpr MessageType type = MessageType::health_report;
  AgentId agent{};
  int attempt = 0;
  std::string fault;  // empty if the host is fit
  Cause cause = Cause::other;

  static auto fields(auto& m) { return std::tie(m.agent, m.attempt, m.fault, m.cause); }
};

}  // namespace xrun
