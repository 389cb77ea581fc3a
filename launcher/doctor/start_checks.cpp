// Whether each host's job ran.
#include <fmt/core.h>

#include "common/text/text.hpp"
#include "launcher/doctor/checks.hpp"
#include "launcher/doctor/remedies.hpp"

namespace xrun::doctor {
namespace {

// So that "cannot start the agent on node7" folds with its like.
std::string without_name(std::string text, const std::string& name) {
  const auto in_word = [&](size_t at) {
    return at < text.size() &&
           (isalnum(text[at] & 0xff) != 0 || text[at] == '-' || text[at] == '/');
  };
  for (size_t at = 0; (at = text.find(name, at)) != std::string::npos; ++at) {
    if (in_word(at - 1) || in_word(at + name.size())) continue;
    text.replace(at, name.size(), "HOST");
    at += 3;
  }
  // Each host's job had a port of its own.
  if (const size_t at = text.find(" port ", text.find("cannot reach")); at != std::string::npos) {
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
      const std::string starter(plan.routes[node] == Route::local ? "xrun" : plan.route_name(node));
      checks.add(node, {Verdict::ok, Topic::agents, "started by " + starter});
      continue;
    }
    const std::string reason = join(job.messages, "; ");
    const std::string shared = without_name(reason, plan.nodes[node].name);
    Check& check =
        checks.add(node, {Verdict::failure, Topic::agents, shared, remedy_for(reason, rerun)});
    check.message = check.nodes.size() == 1 ? reason : shared;
  }
}

}  // namespace xrun::doctor
