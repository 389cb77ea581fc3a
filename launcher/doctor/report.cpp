#include "launcher/doctor/report.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "common/text/text.hpp"
#include "launcher/doctor/finding_keys.hpp"
#include "launcher/doctor/host_names.hpp"

namespace xrun::doctor {
namespace {

using nlohmann::json;

constexpr int json_version = 1;
// For each topic and verdict.
constexpr int most_lines = 10;

std::string_view verdict_name(Verdict verdict) {
  constexpr std::string_view names[] = {"ok", "warning", "failure"};
  return names[static_cast<size_t>(verdict)];
}

std::string_view topic_name(Topic topic) {
  constexpr std::string_view names[] = {"hosts",   "agents", "versions",  "addresses",
                                        "reach",   "gpus",   "libraries", "limits",
                                        "program", "watch",  "allreduce", "job"};
  return names[static_cast<size_t>(topic)];
}

std::string line_of(const Plan& plan, const Check& check) {
  const bool is_plain = check.nodes.empty() || check.topic == Topic::reach ||
                        (check.nodes.size() == plan.nodes.size() && check.verdict == Verdict::ok);
  return fmt::format("{:<7}  {:<9}  {}{}\n", verdict_name(check.verdict), topic_name(check.topic),
                     is_plain ? "" : fold_hosts(plan, check.nodes) + ": ", check.message);
}

json names_of(const Plan& plan, const std::vector<int>& nodes) {
  json names = json::array();
  for (const int node : nodes) names.push_back(plan.nodes[node].name);
  return names;
}

json host_as_json(const Plan& plan, int node, const HostExamination& host) {
  json entry;
  entry["name"] = plan.nodes[node].name;
  entry["ranks"] = plan.ranks.local_size(node);
  entry["start"] = plan.route_name(node);
  entry["examined"] = !host.job.failed;
  entry["called"] = names_of(plan, host.called);
  entry["findings"] = findings_by_key(host.findings);
  if (host.job.failed) entry["error"] = host.job.text();
  return entry;
}

json timing_as_json(const std::optional<Timing>& timing) {
  if (!timing) return nullptr;
  json entry;
  entry["bytes"] = timing->bytes;
  entry["seconds"] = timing->seconds();
  entry["bytes_per_second"] = timing->bytes_per_second();
  entry["latency_seconds"] = timing->latency_seconds();
  return entry;
}

}  // namespace

std::string as_text(const Plan& plan, const std::vector<Check>& checks) {
  std::string text;
  std::map<Verdict, int> totals;
  std::map<std::pair<Topic, Verdict>, int> lines;
  for (size_t i = 0; i < checks.size(); ++i) {
    const Check& check = checks[i];
    const Check* next = i + 1 < checks.size() ? &checks[i + 1] : nullptr;
    ++totals[check.verdict];
    // What a program links is the answer that was asked for, however long.
    const bool is_wanted =
        check.topic == Topic::program && check.nodes.size() * 2 > plan.nodes.size();
    const int place = is_wanted ? 0 : ++lines[{check.topic, check.verdict}];
    if (place <= most_lines) {
      text += line_of(plan, check);
      const bool next_tells_it = next != nullptr && next->remedy == check.remedy &&
                                 next->topic == check.topic && place < most_lines;
      if (!check.remedy.empty() && !next_tells_it) {
        text += fmt::format("{:20}remedy: {}\n", "", check.remedy);
      }
    }
    if (next != nullptr && next->topic == check.topic) continue;
    for (const auto& [kind, count] : lines) {
      if (count <= most_lines) continue;
      text += line_of(plan, {kind.second, kind.first,
                             fmt::format("and {} more; --json has all", count - most_lines)});
    }
    lines.clear();
  }
  return fmt::format(
      "{}\n{}: {}, {}\n", text, job_can_run(checks) ? "The job can run" : "The job cannot run",
      count_of(totals[Verdict::failure], "failure"), count_of(totals[Verdict::warning], "warning"));
}

std::string as_json(const Plan& plan, const Examination& found, const std::vector<Check>& checks) {
  json whole;
  whole["version"] = json_version;
  whole["ok"] = job_can_run(checks);
  whole["xrun"] = XRUN_VERSION;
  whole["scheduler"] = plan.scheduler->traits.name;
  whole["source"] = plan.allocation.source;
  whole["size"] = plan.ranks.size();
  for (int node = 0; node < plan.ranks.nodes(); ++node) {
    whole["hosts"].push_back(host_as_json(plan, node, found.hosts[node]));
  }
  for (const Check& check : checks) {
    json& entry = whole["checks"].emplace_back();
    entry["status"] = verdict_name(check.verdict);
    entry["topic"] = topic_name(check.topic);
    entry["message"] = check.message;
    entry["hosts"] = names_of(plan, check.nodes);
    if (!check.remedy.empty()) entry["remedy"] = check.remedy;
  }
  whole["unreachable"] = json::array();
  for (const BrokenPair& pair : broken_pairs(found)) {
    json& entry = whole["unreachable"].emplace_back();
    entry["from"] = plan.nodes[pair.from].name;
    entry["to"] = plan.nodes[pair.to].name;
    entry["reason"] = pair.reason;
  }
  whole["allreduce"]["hosts"] = names_of(plan, found.allreduce_nodes);
  whole["allreduce"]["host"] = timing_as_json(found.timing(Timing::Kind::host));
  whole["allreduce"]["gpu"] = timing_as_json(found.timing(Timing::Kind::gpu));
  // Paths and other programs' messages need not be UTF-8, but JSON must be.
  return whole.dump(-1, ' ', false, json::error_handler_t::replace) + "\n";
}

}  // namespace xrun::doctor
