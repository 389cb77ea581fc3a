// Whether each host's job ran.

#include <algorithm>

#include "launcher/doctor/checks.hpp"
#include "launcher/doctor/remedies.hpp"

namespace xrun::doctor {
namespace {

// The wording of a line that stands for several hosts: "cannot start the agent on HOST".
std::string for_any_host(const JobOutcome& job, const std::string& name) {
  std::string text = job.text();
  const auto in_word = [&](size_t at) {
    return at < text.size() &&
           (isalnum(text[at] & 0xff) != 0 || text[at] == '-' || text[at] == '/');
  };
  for (size_t at = 0; (at = text.find(name, at)) != std::string::npos; ++at) {
    if (in_word(at - 1) || in_word(at + name.size())) continue;
    text.replace(at, name.size(), "HOST");
    at += 3;
  }
  if (job.cause() != Cause::unreachable) return text;
  // Each host's job had a launcher with a port of its own.
  for (size_t at = 0; (at = text.find(" port ", at)) != std::string::npos;) {
    text.erase(at, text.find_first_not_of("0123456789", at + 6) - at);
  }
  return text;
}

}  // namespace

void check_starts(CheckList& checks) {
  const Plan& plan = checks.plan();
  for (int node = 0; node < plan.ranks.nodes(); ++node) {
    const JobOutcome& job = checks.found().hosts[node].job;
    if (!job.failed) {
      std::string starter(plan.routes[node] == Route::local ? "xrun" : plan.route_name(node));
      if (std::ranges::count(job.messages, Cause::fell_back_on_ssh, &Diagnostic::cause) > 0)
        starter = fmt::format("{}, after {} failed", plan.remote_shell, starter);
      checks.add(node, {Verdict::ok, Topic::agents, "started by " + starter});
      continue;
    }

    const std::string shared = for_any_host(job, plan.nodes[node].name);
    Check& check =
        checks.add(node, {Verdict::failure, Topic::agents, shared, remedy_for(job.cause())});
    check.message = check.nodes.size() == 1 ? job.text() : shared;
  }
}

}  // namespace xrun::doctor
