#include "launcher/doctor/examination.hpp"

namespace xrun::doctor {

std::set<int> positions_to_call(int position, int hosts) {
  std::set<int> others;
  for (int step = 1; step < hosts; step = hosts <= most_hosts_for_all_pairs ? step + 1 : step * 2) {
    others.insert({(position + step) % hosts, (position + hosts - step) % hosts});
  }
  return others;
}

const std::vector<std::string>& calls_of(const HostExamination& host, int to) {
  return all_of(host.findings, fmt::format("call {}", to));
}

std::vector<BrokenPair> broken_pairs(const Examination& examination) {
  std::vector<BrokenPair> pairs;
  for (int from = 0; from < std::ssize(examination.hosts); ++from) {
    for (const int to : examination.hosts[from].called) {
      const HostExamination& target = examination.hosts[to];
      std::vector<std::string> calls = calls_of(examination.hosts[from], to);
      if (target.job.failed || calls.empty()) continue;
      const bool picked = examination.allreduce_nodes.size() > 1;
      const std::string address = picked ? last_of(target.findings, "job address") : "";
      const bool reached = std::ranges::any_of(calls, [&](const std::string& call) {
        return address.empty() ? call.ends_with(": reached") : call == address + ": reached";
      });
      std::ranges::sort(calls);
      if (!address.empty()) calls.push_back("ranks use " + address);
      if (!reached) pairs.push_back({from, to, join(calls, "; ")});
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
