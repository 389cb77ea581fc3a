#include "worker_lib/core/world.hpp"

#include <algorithm>
#include <map>

#include "common/text/text.hpp"
#include "rendezvous/protocol/wait_report.hpp"

namespace xrun::worker {

Place::Place(RankMap all, int own_rank)
    : map(std::move(all)),
      rank(own_rank),
      node(map.node_of(rank)),
      local_rank(map.local_rank(rank)) {}

RankMap map_of_part(const RankMap& map, std::span<const int> ranks) {
  std::map<int, int> renumbered;
  std::vector<int> node_of_rank;
  for (const int rank : ranks) {
    const int next = static_cast<int>(renumbered.size());
    node_of_rank.push_back(renumbered.try_emplace(map.node_of(rank), next).first->second);
  }
  return RankMap(std::move(node_of_rank));
}

World World::part(std::span<const int> ranks, uint64_t its_id) const {
  const auto own_rank = static_cast<int>(std::ranges::find(ranks, rank) - ranks.begin());
  World made{Place(map_of_part(map, ranks), own_rank), rendezvous, gpu, gpus};
  made.whole = this;
  made.job_ranks.assign(ranks.begin(), ranks.end());
  made.id = its_id;
  return made;
}

std::vector<int> World::job_ranks_of(std::span<const int> ranks) const {
  std::vector<int> in_job(ranks.size());
  std::ranges::transform(ranks, in_job.begin(), [this](int each) { return job_rank(each); });
  return in_job;
}

std::string World::host_of(int some_rank) const {
  if (whole != nullptr) return whole->host_of(job_rank(some_rank));
  return rendezvous ? rendezvous->welcome().nodes[map.node_of(some_rank)].host : "";
}

std::string World::name_of(int some_rank) const {
  if (some_rank == Signature::any_rank) return "any rank";
  return name_ranks({job_rank(some_rank)}, [&](int) { return host_of(some_rank); });
}

std::string World::in_group() const {
  if (whole == nullptr) return "";
  std::vector<int> members = job_ranks;
  std::ranges::sort(members);
  return " in the group of " + name_ranks(members, std::vector<std::string>{});
}

Signature World::with_job_ranks(Signature call) const {
  // A peer's signature may hold anything.
  if (names_a_rank(call.kind) && call.root < size()) call.root = job_rank(call.root);
  return call;
}

std::string World::describe(const Signature& call) const {
  return xrun::describe(with_job_ranks(call));
}

std::string World::activity_of(const Signature& call) const {
  return xrun::activity_of(with_job_ranks(call)) + in_group();
}

}  // namespace xrun::worker
