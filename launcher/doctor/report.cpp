#include "launcher/doctor/report.hpp"

#include <nlohmann/json.hpp>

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

// "01-16,20", for numbers of at least `width` digits.
std::string fold_padded(const std::set<int>& numbers, size_t width) {
  constexpr size_t most_ranges = 8;
  const std::string folded = fold_numbers({numbers.begin(), numbers.end()});
  std::vector<std::string> ranges;
  for (const std::string_view range : split(folded, ',')) {
    if (ranges.size() == most_ranges) return join(ranges, ",") + ",...";
    std::vector<std::string> ends;
    for (const auto end : split(range, '-')) ends.push_back(fmt::format("{:0>{}}", end, width));
    ranges.push_back(join(ends, "-"));
  }
  return join(ranges, ",");
}

std::string line_of(const Plan& plan, const Check& check) {
  const bool is_plain = check.nodes.empty() || check.topic == "reach" ||
                        (check.nodes.size() == plan.nodes.size() && check.verdict == Verdict::ok);
  return fmt::format("{:<7}  {:<9}  {}{}\n", verdict_name(check.verdict), check.topic,
                     is_plain ? "" : fold_hosts(plan, check.nodes) + ": ", check.message);
}

json names_of(const Plan& plan, const std::vector<int>& nodes) {
  json names = json::array();
  for (const int node : nodes) names.push_back(plan.nodes[node].name);
  return names;
}

json host_as_json(const Plan& plan, int node, const HostExamination& host) {
  json findings = json::object();
  for (const auto& [key, values] : host.findings) {
    if (!key.starts_with("call") && key != "contact") findings[key] = values;
  }
  json entry;
  entry["name"] = plan.nodes[node].name;
  entry["ranks"] = plan.ranks.local_size(node);
  entry["start"] = plan.route_name(node);
  entry["examined"] = !host.job.failed;
  entry["called"] = names_of(plan, host.called);
  entry["findings"] = std::move(findings);
  if (host.job.failed) entry["error"] = join(host.job.messages, "; ");
  return entry;
}

json timing_as_json(const std::optional<Timing>& timing) {
  if (!timing) return nullptr;
  json entry;
  entry["bytes"] = timing->bytes;
  entry["seconds"] = timing->seconds;
  entry["bytes_per_second"] = static_cast<double>(timing->bytes) / timing->seconds;
  entry["latency_seconds"] = timing->smallest_seconds;
  return entry;
}

}  // namespace

std::string fold_hosts(const Plan& plan, const std::vector<int>& nodes) {
  // Names that differ only in their last number, by the text before and after it.
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> families;
  std::vector<std::string> parts;
  for (const int node : nodes) {
    const std::string& name = plan.nodes[node].name;
    const size_t end = name.find_last_of("0123456789") + 1;
    const size_t begin = end == 0 ? 0 : name.find_last_not_of("0123456789", end - 1) + 1;
    if (end == 0 || end - begin > 9) {
      parts.push_back(name);
    } else {
      families[{name.substr(0, begin), name.substr(end)}].push_back(
          name.substr(begin, end - begin));
    }
  }
  for (const auto& [around, members] : families) {
    std::set<size_t> padded_widths;
    for (const std::string& digits : members) {
      if (digits.starts_with('0')) padded_widths.insert(digits.size());
    }
    std::map<size_t, std::set<int>> by_width;
    for (const std::string& digits : members) {
      by_width[padded_widths.contains(digits.size()) ? digits.size() : 1].insert(std::stoi(digits));
    }
    for (const auto& [width, numbers] : by_width) {
      const std::string folded = fold_padded(numbers, width);
      parts.push_back(around.first + (numbers.size() > 1 ? "[" + folded + "]" : folded) +
                      around.second);
    }
  }
  const std::string text = list_some(parts);
  const bool is_cut = text.ends_with(" more") || text.find("...") != std::string::npos;
  return is_cut ? fmt::format("{} ({} hosts)", text, nodes.size()) : text;
}

std::string as_text(const Plan& plan, const std::vector<Check>& checks) {
  std::string text;
  std::map<Verdict, int> totals;
  std::map<std::pair<std::string, Verdict>, int> lines;
  for (size_t i = 0; i < checks.size(); ++i) {
    const Check& check = checks[i];
    const Check* next = i + 1 < checks.size() ? &checks[i + 1] : nullptr;
    ++totals[check.verdict];
    // What a program links is the answer that was asked for, however long.
    const bool is_wanted = check.topic == "program" && check.nodes.size() * 2 > plan.nodes.size();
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
    entry["topic"] = check.topic;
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
  whole["allreduce"]["host"] = timing_as_json(timing_of(found, "host allreduce"));
  whole["allreduce"]["gpu"] = timing_as_json(timing_of(found, "GPU allreduce"));
  // Paths and other programs' messages need not be UTF-8, but JSON must be.
  return whole.dump(-1, ' ', false, json::error_handler_t::replace) + "\n";
}

}  // namespace xrun::doctor
