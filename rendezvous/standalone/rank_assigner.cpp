#include "rendezvous/standalone/rank_assigner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "common/text/text.hpp"
#include "rendezvous/peer/peer_info.hpp"

namespace xrun::standalone {
namespace {

std::string name_claimant(const Claim& claim) {
  if (claim.rank == any_rank) return fmt::format("process {} on {}", claim.process, claim.host);
  return fmt::format("rank {} on {}", claim.rank, claim.host);
}

// Nodes are known by their names from here on, so machines that share one are told apart.
int name_nodes_apart(const std::vector<Claim*>& claims) {
  std::map<std::string, std::map<std::string, size_t>> machines_of_name;
  int nodes = 0;
  for (Claim* claim : claims) {
    auto& machines = machines_of_name[claim->host];
    const auto [machine, is_new] = machines.emplace(claim->machine, machines.size() + 1);
    if (machine->second > 1) claim->host += fmt::format("#{}", machine->second);
    nodes += is_new ? 1 : 0;
  }
  return nodes;
}

// Free ranks go node by node: first to nodes that have claimed some, then by name, with node9
// before node10.
void assign_free_ranks(std::vector<Claim*> claims) {
  const int size = static_cast<int>(claims.size());
  std::vector<bool> is_claimed(size);
  std::map<std::string, int> lowest_claim_on;
  for (const Claim* claim : claims) {
    int& lowest = lowest_claim_on.emplace(claim->host, size).first->second;
    if (claim->rank == any_rank) continue;
    lowest = std::min(lowest, claim->rank);
    is_claimed[claim->rank] = true;
  }
  std::erase_if(claims, [](const Claim* claim) { return claim->rank != any_rank; });
  std::ranges::stable_sort(claims, {}, [&](const Claim* claim) {
    return std::tuple(lowest_claim_on[claim->host], claim->host.size(),
                      std::string_view(claim->host));
  });
  int next = 0;
  for (Claim* claim : claims) {
    while (is_claimed[next]) ++next;
    claim->rank = next++;
  }
}

}  // namespace

std::optional<std::string> RankAssigner::objection_to(const Claim& claim) const {
  if (claim.rank < any_rank || claim.rank >= size_) {
    return fmt::format("there is no rank {}; ranks are 0 to {}", claim.rank, size_ - 1);
  }
  if (const auto holder = holder_of_rank_.find(claim.rank); holder != holder_of_rank_.end()) {
    const Claim& first = guests_.at(holder->second).claim;
    return fmt::format("rank {} is claimed twice: process {} on {} has it", claim.rank,
                       first.process, first.host);
  }
  if (std::ssize(guests_) < size_) return std::nullopt;
  return fmt::format("its world has {}, and none is free", count_of(size_, "rank"));
}

bool RankAssigner::claim(Id id, Claim claim) {
  if (const std::optional<std::string> objection = objection_to(claim)) {
    outbox_.log(fmt::format("refused process {} on {}: {}", claim.process, claim.host, *objection));
    outbox_.to_rank(id, encode(Refusal{*objection}));
    return false;
  }
  if (claim.rank != any_rank) holder_of_rank_[claim.rank] = id;
  gathering_[id] = &(guests_[id] = {std::move(claim)});
  if (std::ssize(gathering_) == size_) seat_all();
  return true;
}

void RankAssigner::seat_all() {
  std::vector<Claim*> claims;
  claims.reserve(gathering_.size());
  for (const auto& [id, guest] : gathering_) claims.push_back(&guest->claim);
  const int nodes = name_nodes_apart(claims);
  assign_free_ranks(std::move(claims));
  for (const auto& [id, guest] : gathering_) {
    holder_of_rank_[guest->claim.rank] = id;
    outbox_.to_rank(id, encode(Seat{guest->claim.rank, size_, guest->claim.host, nodes == 1}));
  }
  outbox_.log(fmt::format("{} on {}", count_of(size_, "rank"), count_of(nodes, "node")));
  steps_awaited_ = size_;
  warned_ = false;
}

void RankAssigner::receive(Id id, const Frame& frame) {
  const auto found = gathering_.find(id);
  if (found == gathering_.end()) return;  // it crossed the news that the gathering is over
  Guest& guest = *found->second;
  if (frame.type == Step::type) return step(guest, decode<Step>(frame));
  if (frame.type == Abort::type) {
    const auto abort = decode<Abort>(frame);
    return fail_world(abort.cause, name_claimant(guest.claim) + abort.reason);
  }
  const auto [waited, gives_up] = decode<WaitTimeout>(frame);
  if (gives_up) {
    fail_world(AbortCause::deadline, peer::gave_up(waited, awaited(guest.claim.call)));
  } else if (!std::exchange(warned_, true)) {
    const std::string text =
        fmt::format("still {} after {}", awaited(guest.claim.call), format_duration(waited));
    outbox_.log(text);
    outbox_.to_rank(id, encode(Notice{.text = text}));
  }
}

void RankAssigner::step(Guest& guest, Step step) {
  if (steps_awaited_ == 0 || std::exchange(guest.has_stepped, true)) {
    throw ProtocolError("a step is out of turn");
  }
  if (guest.claim.rank == 0) step_of_first_ = std::move(step);
  if (--steps_awaited_ > 0) return;
  const Frame frame = encode(step_of_first_);
  for (const auto& [id, each] : gathering_) {
    each->has_stepped = false;
    outbox_.to_rank(id, frame);
  }
  steps_awaited_ = size_;
  if (step_of_first_.is_last) end_gathering(true);
}

std::string RankAssigner::awaited(const std::string& call) const {
  const bool all_have_come = steps_awaited_ > 0;
  std::vector<bool> is_missing(size_, true);
  std::set<std::string> hosts;
  bool some_have_no_rank = false;
  for (const auto& [id, guest] : gathering_) {
    hosts.insert(guest->claim.host);
    if (guest->claim.rank == any_rank) {
      some_have_no_rank = true;
    } else {
      is_missing[guest->claim.rank] = all_have_come && !guest->has_stepped;
    }
  }
  if (some_have_no_rank) {
    return fmt::format("waiting for {} of {} ranks to call {}; those that have are on {}",
                       size_ - std::ssize(gathering_), size_, call,
                       list_some({hosts.begin(), hosts.end()}));
  }
  std::vector<int> missing;
  for (int rank = 0; rank < size_; ++rank) {
    if (is_missing[rank]) missing.push_back(rank);
  }
  const std::string names = peer::name_ranks(missing, [&](int rank) {
    return all_have_come ? guests_.at(holder_of_rank_.at(rank)).claim.host : "";
  });
  return fmt::format("waiting for {} {} {}", names, all_have_come ? "in" : "to call", call);
}

void RankAssigner::closed(Id id) {
  const auto guest = guests_.find(id);
  if (guest == guests_.end()) return;
  const Claim claim = guest->second.claim;
  const bool was_gathering = gathering_.erase(id) > 0;
  holder_of_rank_.erase(claim.rank);
  guests_.erase(guest);
  if (!was_gathering) return;
  fail_world(AbortCause::peer_left,
             fmt::format("{} left during {}", name_claimant(claim), claim.call));
}

void RankAssigner::fail_world(AbortCause cause, const std::string& reason) {
  outbox_.log(reason);
  for (const auto& [id, guest] : gathering_) {
    outbox_.to_rank(id, encode(Abort{.cause = cause, .reason = reason}));
    holder_of_rank_.erase(guest->claim.rank);
    guests_.erase(id);
  }
  end_gathering(false);
}

void RankAssigner::end_gathering(bool met) {
  gathering_.clear();
  steps_awaited_ = 0;
  warned_ = false;
  last_world_met_ = met;
}

}  // namespace xrun::standalone
