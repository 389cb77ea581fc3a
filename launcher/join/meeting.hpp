// How the xruns of a job that has one on each node find each other. The one at the endpoint
// becomes the launcher, and the others its members.
#pragma once

#include <variant>

#include "launcher/join/reception.hpp"
#include "launcher/plan/plan.hpp"
#include "launcher/startup/members.hpp"

namespace xrun {

struct AsLauncher {
  std::vector<JoinRequest> requests;  // by node
  std::unique_ptr<Members> members;
  std::unique_ptr<Reception> reception;  // if it stays open
};

struct AsMember {
  EventLoop loop;
  std::unique_ptr<Link> launcher;
  std::string ticket;
};

// The launcher has sent this xrun away, or a signal has. Nothing is left to say.
struct NoJob {
  int status = 0;
};

struct MeetingOutcome {
  std::shared_ptr<JobKey> key;  // must outlive the links
  std::variant<NoJob, AsLauncher, AsMember> role;
};

// Blocks, and writes its warnings to stderr. Throws if no job forms.
MeetingOutcome meet(const Options& options, const Plan& own_node, const Environment& environment);

// What a member says of the job's end. Empty if that would only repeat the launcher's words.
std::string describe_ending(const JobEnded& ending, const Options& options,
                            const Environment& environment);

}  // namespace xrun
