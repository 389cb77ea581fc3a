#include "launcher/doctor/examination.hpp"

#include <algorithm>
#include <map>

#include "common/text/text.hpp"

namespace xrun::doctor {

std::string JobOutcome::text() const {
  std::vector<std::string> texts;
  texts.reserve(messages.size());
  for (const Diagnostic& message : messages) texts.push_back(message.text);
  return join(texts, "; ");
}

Cause JobOutcome::cause() const {
  Cause last = Cause::other;
  for (const Diagnostic& message : messages) {
    if (message.cause != Cause::other && message.cause != Cause::rank_ended) last = message.cause;
  }
  return last;
}

std::optional<Timing> Examination::timing(Timing::Kind memory) const {
  if (allreduce_nodes.empty()) return std::nullopt;
  return hosts[allreduce_nodes[0]].findings.last<Timing>(memory);
}

std::vector<Call> Examination::calls(int from, int to) const {
  std::vector<Call> made = hosts[from].findings.all<Call>();
  std::erase_if(made, [to](const Call& call) { return call.to != to; });
  return made;
}

std::set<int> positions_to_call(int position, int hosts) {
  std::set<int> others;
  for (int step = 1; step < hosts; step = hosts <= most_hosts_for_all_pairs ? step + 1 : step * 2) {
    others.insert({(position + step) % hosts, (position + hosts - step) % hosts});
  }
  return others;
}

std::vector<BrokenPair> broken_pairs(const Examination& found) {
  std::vector<BrokenPair> pairs;
  for (int from = 0; from < std::ssize(found.hosts); ++from) {
    for (const int to : found.hosts[from].called) {
      const HostExamination& target = found.hosts[to];
      const std::vector<Call> calls = found.calls(from, to);
      if (target.job.failed || calls.empty()) continue;
      const std::optional<JobAddress> used = target.findings.last<JobAddress>();
      const std::string picked = used && found.allreduce_nodes.size() > 1 ? used->address : "";
      const auto serves_job = [&](const Call& call) {
        return !call.failure && (picked.empty() || call.address.text() == picked);
      };
      if (std::ranges::any_of(calls, serves_job)) continue;
      std::vector<std::string> reasons;
      reasons.reserve(calls.size() + 1);
      for (const Call& call : calls) {
        reasons.push_back(call.address.text() + ": " + call.failure.value_or("reached"));
      }
      std::ranges::sort(reasons);
      if (!picked.empty()) reasons.push_back("ranks use " + picked);
      pairs.push_back({from, to, join(reasons, "; ")});
    }
  }
  return pairs;
}

std::vector<int> nodes_behind(std::vector<BrokenPair> pairs) {
  std::vector<int> nodes;
  while (!pairs.empty()) {
    std::map<int, int> parts;
    for (const BrokenPair& pair : pairs) {
      ++parts[pair.from];
      ++parts[pair.to];
    }
    const int worst = std::ranges::max_element(parts, {}, [](const auto& part) {
                        return std::pair(part.second, part.first);
                      })->first;
    nodes.push_back(worst);
    std::erase_if(pairs, [&](const auto& pair) { return pair.from == worst || pair.to == worst; });
  }
  return nodes;
}

}  // namespace xrun::doctor
