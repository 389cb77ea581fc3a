#include "rendezvous/standalone/rank_assigner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "common/text/text.hpp"
#include "rendezvous/peer/peer_info.hpp"

namespace xrun::standalone {
namespace {

std::string name_client(const RankRequest& request) {
  if (request.rank == any_rank)
    return fmt::format("process {} on {}", request.process, request.host);
  return fmt::format("rank {} on {}", request.rank, request.host);
}

// Nodes are known by their names from here on, so machines that share one are told apart.
int name_nodes_apart(const std::vector<RankRequest*>& requests) {
  std::map<std::string, std::map<std::string, size_t>> machines_of_name;
  int nodes = 0;
  for (RankRequest* request : requests) {
    auto& machines = machines_of_name[request->host];
    const auto [machine, is_new] = machines.emplace(request->machine, machines.size() + 1);
    if (machine->second > 1) request->host += fmt::format("#{}", machine->second);
    nodes += is_new ? 1 : 0;
  }
  return nodes;
}

// Free ranks go node by node: first to nodes that have asked for some, then by name, with node9
// before node10.
void assign_free_ranks(std::vector<RankRequest*> requests) {
  const int size = static_cast<int>(requests.size());
  std::vector<bool> is_taken(size);
  std::map<std::string, int> lowest_asked_on;
  for (const RankRequest* request : requests) {
    int& lowest = lowest_asked_on.emplace(request->host, size).first->second;
    if (request->rank == any_rank) continue;
    lowest = std::min(lowest, request->rank);
    is_taken[request->rank] = true;
  }
  std::erase_if(requests, [](const RankRequest* request) { return request->rank != any_rank; });
  std::ranges::stable_sort(requests, {}, [&](const RankRequest* request) {
    return std::tuple(lowest_asked_on[request->host], request->host.size(),
                      std::string_view(request->host));
  });
  int next = 0;
  for (RankRequest* request : requests) {
    while (is_taken[next]) ++next;
    request->rank = next++;
  }
}

}  // namespace

std::optional<std::string> RankAssigner::reason_to_refuse(const RankRequest& request) const {
  if (request.rank < any_rank || request.rank >= size_) {
    return fmt::format("there is no rank {}; ranks are 0 to {}", request.rank, size_ - 1);
  }
  if (const auto holder = holder_of_rank_.find(request.rank); holder != holder_of_rank_.end()) {
    const RankRequest& first = clients_.at(holder->second);
    return fmt::format("rank {} is claimed twice: process {} on {} has it", request.rank,
                       first.process, first.host);
  }
  if (std::ssize(clients_) < size_) return std::nullopt;
  return fmt::format("its world has {}, and none is free", count_of(size_, "rank"));
}

bool RankAssigner::add(Id id, RankRequest request) {
  if (const std::optional<std::string> reason = reason_to_refuse(request)) {
    outbox_.log(
        fmt::format("refused process {} on {}: {}", request.process, request.host, *reason));
    outbox_.to_rank(id, encode(Refusal{*reason}));
    return false;
  }
  if (request.rank != any_rank) holder_of_rank_[request.rank] = id;
  joining_[id] = &(clients_[id] = std::move(request));
  if (std::ssize(joining_) == size_) assign_ranks();
  return true;
}

void RankAssigner::assign_ranks() {
  std::vector<RankRequest*> requests;
  requests.reserve(joining_.size());
  for (const auto& [id, client] : joining_) requests.push_back(client);
  const int nodes = name_nodes_apart(requests);
  assign_free_ranks(std::move(requests));
  for (const auto& [id, client] : joining_) {
    holder_of_rank_[client->rank] = id;
    outbox_.to_rank(id, encode(RankAssignment{client->rank, size_, client->host, nodes == 1}));
  }
  outbox_.log(fmt::format("{} on {}", count_of(size_, "rank"), count_of(nodes, "node")));
  fence_.emplace(size_);
  warned_ = false;
}

void RankAssigner::receive(Id id, const Frame& frame) {
  const auto found = joining_.find(id);
  if (found == joining_.end()) return;  // it crossed the news that its world has met or failed
  const RankRequest& client = *found->second;
  if (frame.type == ServerFence::type) return enter_fence(client.rank, decode<ServerFence>(frame));
  if (frame.type == Abort::type) {
    const auto abort = decode<Abort>(frame);
    return fail_world(abort.cause, name_client(client) + abort.reason);
  }
  const auto [waited, gives_up] = decode<WaitTimeout>(frame);
  if (gives_up) {
    fail_world(AbortCause::deadline, peer::gave_up(describe_wait(client.call, waited), waited));
  } else if (!std::exchange(warned_, true)) {
    const std::string text = describe_wait(client.call, waited).as_warning();
    outbox_.log(text);
    outbox_.to_rank(id, encode(Notice{.text = text}));
  }
}

void RankAssigner::enter_fence(int rank, ServerFence message) {
  if (!fence_ || !fence_->arrive(rank)) throw ProtocolError("a fence is out of turn");
  if (rank == 0) from_rank_0_ = std::move(message);
  if (!fence_->is_complete()) return;
  const Frame frame = encode(from_rank_0_);
  for (const auto& [id, client] : joining_) outbox_.to_rank(id, frame);
  if (from_rank_0_.is_last) return end_joining(true);
  fence_.emplace(size_);
}

WaitReport RankAssigner::describe_wait(const std::string& call, Duration waited) const {
  WaitReport wait{.until = WaitReport::Until::it_calls, .call = call, .waited = waited};
  if (fence_) {
    wait.until = WaitReport::Until::it_finishes;
    wait.awaited = name_ranks(fence_->absent_ranks(), [this](int rank) {
      return clients_.at(holder_of_rank_.at(rank)).host;
    });
    return wait;
  }
  FenceState callers(size_);
  std::set<std::string> hosts;
  bool all_have_ranks = true;
  for (const auto& [id, client] : joining_) {
    hosts.insert(client->host);
    if (!callers.arrive(client->rank)) all_have_ranks = false;
  }
  if (all_have_ranks) {
    wait.awaited = name_ranks(callers.absent_ranks(), std::vector<std::string>());
  } else {
    wait.awaited = fmt::format("{} of {} ranks", size_ - std::ssize(joining_), size_);
    wait.detail = "those that have are on " + list_some({hosts.begin(), hosts.end()});
  }
  return wait;
}

void RankAssigner::closed(Id id) {
  const auto client = clients_.find(id);
  if (client == clients_.end()) return;
  const RankRequest request = client->second;
  const bool was_joining = joining_.erase(id) > 0;
  holder_of_rank_.erase(request.rank);
  clients_.erase(client);
  if (!was_joining) return;
  fail_world(AbortCause::peer_left,
             fmt::format("{} left during {}", name_client(request), request.call));
}

void RankAssigner::fail_world(AbortCause cause, const std::string& reason) {
  outbox_.log(reason);
  for (const auto& [id, client] : joining_) {
    outbox_.to_rank(id, encode(Abort{.cause = cause, .reason = reason}));
    holder_of_rank_.erase(client->rank);
    clients_.erase(id);
  }
  end_joining(false);
}

void RankAssigner::end_joining(bool met) {
  joining_.clear();
  fence_.reset();
  warned_ = false;
  last_world_met_ = met;
}

}  // namespace xrun::standalone
