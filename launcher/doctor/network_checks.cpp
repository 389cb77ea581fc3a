// The hosts' addresses, and which hosts cannot reach which.
#include <fmt/core.h>

#include "common/text/text.hpp"
#include "launcher/doctor/checks.hpp"
#include "launcher/doctor/host_names.hpp"
#include "launcher/doctor/remedies.hpp"

namespace xrun::doctor {
namespace {

void check_addresses(CheckList& checks) {
  checks.for_each_host([&](int node, const Findings& findings) {
    const auto add = [&](const std::string& message) {
      checks.add(node, {Verdict::ok, Topic::addresses, message});
    };
    for (const HostAddress& address : findings.all<HostAddress>()) add(address.describe_network());
    std::vector<std::string> devices;
    for (const RdmaDevice& device : findings.all<RdmaDevice>()) devices.push_back(device.name);
    if (!devices.empty()) add("RDMA devices " + join(devices, ", "));
    const std::optional<JobAddress> used = findings.last<JobAddress>();
    if (used && checks.found().allreduce_nodes.size() > 1) add("ranks use " + used->interface);
  });
}

Check check_of_broken(const Plan& plan, const std::vector<BrokenPair>& pairs) {
  std::set<int> from;
  std::set<int> to;
  for (const BrokenPair& pair : pairs) {
    from.insert(pair.from);
    to.insert(pair.to);
  }
  const std::string message =
      fmt::format("{} cannot reach {} ({}{})", fold_hosts(plan, {from.begin(), from.end()}),
                  fold_hosts(plan, {to.begin(), to.end()}), pairs.size() > 1 ? "such as " : "",
                  pairs[0].reason);
  from.merge(to);
  return {Verdict::failure,
          Topic::reach,
          message,
          remedy_for(Cause::unreachable),
          {from.begin(), from.end()}};
}

void check_pairs(CheckList& checks) {
  const Examination& found = checks.found();
  int64_t hosts = 0;
  int64_t tried = 0;
  for (int from = 0; from < std::ssize(found.hosts); ++from) {
    hosts += found.hosts[from].called.empty() ? 0 : 1;
    for (const int to : found.hosts[from].called) tried += found.calls(from, to).empty() ? 0 : 1;
  }
  std::vector<BrokenPair> pairs = broken_pairs(found);
  if (const int64_t working = tried - std::ssize(pairs); working > 0) {
    checks.add(
        {Verdict::ok, Topic::reach,
         fmt::format("{} of {} connections work, among {} of {} hosts", working, tried,
                     hosts > most_hosts_for_all_pairs ? "a sample of pairs" : "all pairs", hosts)});
  }
  for (const int culprit : nodes_behind(pairs)) {
    for (const auto end : {&BrokenPair::to, &BrokenPair::from}) {
      const auto is_its = [&](const BrokenPair& pair) { return pair.*end == culprit; };
      std::vector<BrokenPair> its;
      std::ranges::copy_if(pairs, std::back_inserter(its), is_its);
      std::erase_if(pairs, is_its);
      if (!its.empty()) checks.add(check_of_broken(checks.plan(), its));
    }
  }
}

}  // namespace

void check_network(CheckList& checks) {
  check_addresses(checks);
  check_pairs(checks);
}

}  // namespace xrun::doctor
