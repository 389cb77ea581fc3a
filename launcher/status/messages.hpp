// Between `xrun --status` and a launcher on the same host. See docs/protocol.md.
// A job may outlive an upgrade, and these messages carry no version, so their bytes must not
// change.
#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include "rendezvous/protocol/wire.hpp"

namespace xrun {

// The name of a launcher's socket goes on "PID/JOB_ID/SCHEDULER_JOB", so that a job can be found
// even if it cannot answer.
inline std::string status_socket_prefix() { return fmt::format("xrun-status/{}/", geteuid()); }

inline std::string status_socket_name(int pid, const std::string& job_id,
                                      const std::string& scheduler_job) {
  return fmt::format("{}{}/{}/{}", status_socket_prefix(), pid, job_id, scheduler_job);
}

struct StatusRequest {
  static constexpr MessageType type = MessageType::status_request;
  bool ranks = false;  // answered by a StatusText; otherwise by a JobSummary
  bool stacks = false;
  bool json = false;

  static auto fields(auto& m) { return std::tie(m.ranks, m.stacks, m.json); }
};

struct JobSummary {
  static constexpr MessageType type = MessageType::job_summary;
  std::string id;
  std::string scheduler_job;
  int pid = 0;
  std::string state;  // starting, running, ending, suspended or unresponsive
  std::string note;   // what it waits for, or why it ends
  // The rest is known only if the launcher answers.
  int ranks = 0;
  int hosts = 0;
  int attempt = 0;
  Duration age{};
  std::vector<std::string> command;

  bool has_answered() const { return ranks > 0; }
  void mark_unresponsive(Duration waited) {
    state = "unresponsive";
    note = "the launcher has not answered in " + format_duration(waited);
  }
  static auto fields(auto& m) {
    return std::tie(m.id, m.scheduler_job, m.pid, m.state, m.note, m.ranks, m.hosts, m.attempt,
                    m.age, m.command);
  }
};

struct StatusText {
  static constexpr MessageType type = MessageType::status_text;
  std::string text;

  static auto fields(auto& m) { return std::tie(m.text); }
};

// Asks for a view that the caller has not seen. It is sent again after each, and after a resize.
struct FollowRequest {
  static constexpr MessageType type = MessageType::follow_request;
  bool json = false;
  int rows = 0;  // these two are 0 for a pipe
  int columns = 0;

  bool operator==(const FollowRequest&) const = default;
  static auto fields(auto& m) { return std::tie(m.json, m.rows, m.columns); }
};

struct ViewLine {
  enum class Style : uint8_t { plain, header, odd };
  std::string text;
  Style style = Style::plain;

  static auto fields(auto& m) { return std::tie(m.text, m.style); }
};

struct FollowView {
  static constexpr MessageType type = MessageType::follow_view;
  std::vector<ViewLine> lines;
  Duration pause{};  // until the ranks are next looked at

  static auto fields(auto& m) { return std::tie(m.lines, m.pause); }
};

// How the job ended, as a line of text or JSON.
struct FollowEnd {
  static constexpr MessageType type = MessageType::follow_end;
  std::string line;

  static auto fields(auto& m) { return std::tie(m.line); }
};

}  // namespace xrun
