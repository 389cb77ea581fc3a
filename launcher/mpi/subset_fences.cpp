#include "launcher/mpi/subset_fences.hpp"

namespace xrun {

void SubsetFences::arrive(SubsetFence arrival) {
  const MpiReply refusal{arrival.caller, MpiReply::Outcome::not_found};
  Key key{std::move(arrival.tag), std::move(arrival.members)};
  auto fence = open_.find(key);
  if (fence == open_.end()) {
    std::optional<Open> opened = parties_of(key.second);
    if (!opened) return reply_(refusal);
    fence = open_.emplace(std::move(key), std::move(*opened)).first;
  }
  Open& open = fence->second;
  const auto party = open.parties.find({arrival.caller.spawn, arrival.caller.node});
  if (party == open.parties.end()) return reply_(refusal);
  if (party->second.arrivals.empty()) ++open.present;
  party->second.arrivals.emplace_back(arrival.caller, std::move(arrival.data));
  if (open.present == open.parties.size()) release(fence);
}

std::optional<SubsetFences::Open> SubsetFences::parties_of(
    const std::vector<RankId>& members) const {
  Open open;
  for (const auto& [rank, spawn] : members) {
    const std::optional<WorldView> world = find_world_(spawn);
    if (!world || rank < SubsetFence::all_ranks || rank >= world->plan.ranks.size()) return {};
    const RankMap& map = world->plan.ranks;
    const bool is_all = rank == SubsetFence::all_ranks;
    for (int each = is_all ? 0 : rank; each < (is_all ? map.size() : rank + 1); ++each)
      open.parties[{spawn, map.node_of(each)}].ranks.push_back(each);
  }
  return open;
}

void SubsetFences::release(std::map<Key, Open>::iterator fence) {
  Open& open = fence->second;
  // Open MPI takes the small ids for its own communicators.
  MpiReply reply{.context_id = UINT32_MAX - ++last_context_id_};
  std::vector<MpiCaller> callers;
  std::vector<int> spawns;
  for (auto& [place, party] : open.parties) {
    callers.push_back(party.arrivals.front().first);
    reply.data += party.arrivals.front().second;
    party.arrivals.pop_front();
    if (party.arrivals.empty()) --open.present;
    if (spawns.empty() || spawns.back() != place.first) spawns.push_back(place.first);
  }
  if (open.present == 0) open_.erase(fence);
  for (const int spawn : spawns) {
    const std::optional<WorldView> world = find_world_(spawn);
    if (world && spawns.size() > 1) reply.worlds.push_back(layout_of(world->plan.launch));
  }
  for (const MpiCaller& caller : callers) {
    reply.caller = caller;
    reply_(reply);
  }
}

std::optional<RankId> SubsetFences::deserter_of(const Open& fence) const {
  for (const auto& [place, party] : fence.parties) {
    if (!party.arrivals.empty()) continue;
    const std::optional<WorldView> world = find_world_(place.first);
    for (const int rank : party.ranks) {
      if (!world || world->ended.contains(rank)) return RankId{rank, place.first};
    }
  }
  return std::nullopt;
}

std::vector<RankId> SubsetFences::age(Duration time, Duration limit) {
  std::vector<RankId> awaited;
  for (auto& [key, open] : open_) {
    open.waited += time;
    if (open.waited <= limit || !awaited.empty()) continue;
    for (const auto& [place, party] : open.parties) {
      if (!party.arrivals.empty()) continue;
      for (const int rank : party.ranks) awaited.push_back({rank, place.first});
    }
  }
  return awaited;
}

std::vector<RankId> SubsetFences::fail_deserted() {
  std::vector<RankId> deserters;
  std::erase_if(open_, [&](const auto& fence) {
    const std::optional<RankId> deserter = deserter_of(fence.second);
    if (!deserter) return false;
    deserters.push_back(*deserter);
    for (const auto& [place, party] : fence.second.parties) {
      for (const auto& [caller, data] : party.arrivals) reply_({caller, MpiReply::Outcome::failed});
    }
    return true;
  });
  return deserters;
}

}  // namespace xrun
