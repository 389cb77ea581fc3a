#include "worker_lib/gpu/routing/rank_facts.hpp"

#include <algorithm>
#include <set>

#include "rendezvous/protocol/wait_report.hpp"

namespace xrun::worker {

std::vector<int> job_ranks_of(const AllFacts& facts, const std::vector<int>& ranks) {
  std::vector<int> in_job(ranks.size());
  std::ranges::transform(ranks, in_job.begin(), [&](int rank) { return facts[rank].job_rank; });
  std::ranges::sort(in_job);
  return in_job;
}

std::string name_ranks(const AllFacts& facts, const std::vector<int>& ranks) {
  std::set<int> nodes;
  std::vector<std::string> hosts;
  for (const int rank : ranks) {
    const RankFacts& its = facts[rank];
    if (!its.host.empty() && nodes.insert(its.node).second) hosts.push_back(its.host);
  }
  return xrun::name_ranks(job_ranks_of(facts, ranks), hosts);
}

std::vector<std::vector<int>> ranks_by_node(const AllFacts& facts) {
  std::vector<std::vector<int>> nodes;
  for (int rank = 0; rank < std::ssize(facts); ++rank) {
    const size_t node = facts[rank].node;
    nodes.resize(std::max(nodes.size(), node + 1));
    nodes[node].push_back(rank);
  }
  return nodes;
}

}  // namespace xrun::worker
