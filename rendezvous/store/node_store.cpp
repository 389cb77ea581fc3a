#include "rendezvous/store/node_store.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "rendezvous/protocol/immediate_store_messages.hpp"

namespace xrun {

NodeStore::NodeStore(Welcome welcome, int node, const std::vector<int>& local_ranks, int children,
                     Outbox outbox)
    : welcome_(std::move(welcome)),
      node_(node),
      outbox_(std::move(outbox)),
      merger_(static_cast<int>(local_ranks.size()) + children) {
  for (const int rank : local_ranks) joins_of_rank_[rank] = 0;
}

void NodeStore::from_client(ClientId id, const Frame& frame) {
  const auto found = clients_.find(id);
  if (found == clients_.end()) return join(id, frame);
  Client& client = found->second;
  if (from_embedded(client, frame)) return;
  switch (frame.type) {
    case Put::type: {
      Put put = decode<Put>(frame);
      client.unfenced[put.key] = std::move(put.value);
      return;
    }
    case Get::type: {
      const Entries& entries = generations_[client.scope].entries;
      const auto entry = entries.find(decode<Get>(frame).key);
      const Value value = entry == entries.end() ? Value{} : Value{entry->second};
      return outbox_.to_client(id, encode(value, frame.request));
    }
    case Fence::type: return enter_fence(client, frame.request);
    case Ready::type: client.ready = true; return;
    // Decoded first, so that a rank's junk closes its own link and not the node's.
    case Abort::type: {
      auto abort = decode<Abort>(frame);
      abort.witness = client.rank;
      return pass_up(abort);
    }
    case Notice::type: return pass_up(decode<Notice>(frame));
    default: reject_unexpected(frame);
  }
}

void NodeStore::join(ClientId id, const Frame& frame) {
  const auto refuse = [&](const std::string& reason) {
    outbox_.to_client(id, encode(Refusal{reason}, frame.request));
  };
  if (frame.type != Join::type) reject_unexpected(frame);
  int protocol = 0;  // the one field that every version has
  WireReader(frame.body).read(protocol);
  if (protocol != protocol_version) {
    return refuse(fmt::format("version mismatch: libxrun speaks protocol {} but xrun {} speaks {}",
                              protocol, XRUN_VERSION, protocol_version));
  }
  const Join request = decode<Join>(frame);
  const auto joins = joins_of_rank_.find(request.rank);
  if (joins == joins_of_rank_.end() || request.attempt != welcome_.scope.attempt) {
    return refuse(fmt::format("rank {} of attempt {} does not belong on {}", request.rank,
                              request.attempt, welcome_.nodes[node_].host));
  }
  if (joins->second == 0 && on_join_) on_join_(request.rank);
  welcome_.scope.generation = joins->second++;
  clients_[id] = {.rank = request.rank, .scope = welcome_.scope};
  outbox_.to_client(id, encode(welcome_, frame.request));
  if (const auto& earlier = generations_[welcome_.scope].abort) {
    outbox_.to_client(id, encode(*earlier));
  }
}

void NodeStore::client_closed(ClientId id) {
  const auto entry = clients_.extract(id);
  if (entry.empty()) return;
  const Client& client = entry.mapped();
  if (!client.ready) {
    pass_up(
        Abort{client.scope, AbortCause::peer_left, client.rank,
              fmt::format("rank {} on {} left during {}", client.rank, welcome_.nodes[node_].host,
                          client.has_store ? handle_call_at(0) : "xrun_init")});
  }
  if (client.has_store) embedded_closed(client);
  if (++generations_[client.scope].departures == joins_of_rank_.size()) {
    generations_.erase(client.scope);
  }
}

bool NodeStore::from_embedded(Client& client, const Frame& frame) {
  if (frame.type == HandleUpdate::type) {
    const bool is_news = std::ranges::none_of(clients_, [&](const auto& other) {
      return other.second.has_store && other.second.scope == client.scope;
    });
    if (is_news) outbox_.to_parent(encode(HandleUpdate{{client.scope}}));
    client.has_store = true;
  } else if (frame.type == StoreRequest::type) {
    auto request = decode<StoreRequest>(frame);
    request.caller = {client.scope, client.rank, node_};
    outbox_.to_parent(encode(request));
  } else {
    return false;
  }
  return true;
}

void NodeStore::embedded_closed(const Client& client) {
  outbox_.to_parent(encode(HandleUpdate{{client.scope, client.fences_entered}, client.rank}));
  int ranks = 0;
  for (const RankMap::Block& block : welcome_.rank_map) {
    ranks += block.nodes * block.per_node * block.rounds;
  }
  outbox_.to_parent(encode(StoreRequest{.operation = StoreRequest::Operation::leave,
                                        .caller = {client.scope, client.rank, node_},
                                        .ranks = ranks}));
}

bool NodeStore::from_root(const Frame& frame) {
  if (frame.type != StoreReply::type) return false;
  const StoreCaller caller = decode<StoreReply>(frame).caller;
  if (caller.scope.is_horovods()) return false;
  for (const auto& [id, client] : clients_) {
    if (client.scope == caller.scope && client.rank == caller.rank) outbox_.to_client(id, frame);
  }
  return true;
}

void NodeStore::enter_fence(Client& client, uint32_t request) {
  if (client.fence_request) throw ProtocolError("a second fence began before the first ended");
  client.fence_request = request;
  const FenceId fence{client.scope, client.fences_entered++};
  open(fence);
  arrive(fence, std::exchange(client.unfenced, {}));
}

void NodeStore::enter_mpi_fence(const FenceId& fence, int rank, Entries entries) {
  in_mpi_fence_[fence].insert(rank);
  if (mpi_ranks_.insert(rank).second && on_join_) on_join_(rank);
  open(fence);
  arrive(fence, std::move(entries));
}

RankPhase NodeStore::phase_of(int rank) const {
  for (const auto& [fence, ranks] : in_mpi_fence_) {
    if (ranks.contains(rank)) return fence.sequence == 0 ? RankPhase::in_init : RankPhase::in_fence;
  }
  bool connected = mpi_ranks_.contains(rank);
  for (const auto& [id, client] : clients_) {
    if (client.rank != rank) continue;
    if (!client.ready) return RankPhase::in_init;
    if (client.fence_request) return RankPhase::in_fence;
    connected = true;
  }
  if (connected) return RankPhase::joined;
  return joins_of_rank_.at(rank) > 0 ? RankPhase::finalized : RankPhase::running;
}

void NodeStore::open(const FenceId& fence) {
  if (merger_.open(fence)) outbox_.to_parent(encode(FenceOpened{fence}));
}

void NodeStore::arrive(const FenceId& fence, Entries entries) {
  if (std::optional<Entries> all = merger_.arrive(fence, std::move(entries))) {
    outbox_.to_parent(encode(FenceArrival{fence, std::move(*all)}));
  }
}

// Every rank of a stalled job sends these two, and the root heeds only the first.
void NodeStore::pass_up(const Abort& abort) {
  if (aborts_passed_up_.insert(abort.scope).second) outbox_.to_parent(encode(abort));
}

void NodeStore::pass_up(const Notice& notice) {
  if (notice.topic.starts_with(slow_topic) && !slow_topics_.insert(notice.topic).second) return;
  outbox_.to_parent(encode(notice));
}

bool NodeStore::from_child(const Frame& frame) {
  if (frame.type == FenceOpened::type) {
    open(decode<FenceOpened>(frame).fence);
  } else if (frame.type == FenceArrival::type) {
    FenceArrival arrival = decode<FenceArrival>(frame);
    arrive(arrival.fence, std::move(arrival.entries));
  } else if (frame.type == Abort::type) {
    pass_up(decode<Abort>(frame));
  } else if (frame.type == Notice::type) {
    pass_up(decode<Notice>(frame));
  } else {
    return false;
  }
  return true;
}

bool NodeStore::from_parent(const Frame& frame) {
  switch (frame.type) {
    case FenceRelease::type: release(decode<FenceRelease>(frame)); return true;
    case AbsenceQuery::type: answer_absence_query(decode<AbsenceQuery>(frame).fence); return true;
    case Abort::type: abort(decode<Abort>(frame)); return true;
    default: return false;
  }
}

void NodeStore::release(FenceRelease release) {
  if (in_mpi_fence_.erase(release.fence) > 0) return to_mpi_(std::move(release));
  take_newer(generations_[release.fence.scope].entries, std::move(release.entries));
  for (auto& [id, client] : clients_) {
    if (client.scope != release.fence.scope || !client.fence_request) continue;
    outbox_.to_client(id, encode(FenceDone{}, *std::exchange(client.fence_request, {})));
  }
}

void NodeStore::answer_absence_query(const FenceId& fence) {
  std::set<int> present;
  if (in_mpi_fence_.contains(fence)) present = in_mpi_fence_[fence];
  for (const auto& [id, client] : clients_) {
    if (client.scope == fence.scope && client.fences_entered > fence.sequence) {
      present.insert(client.rank);
    }
  }
  Absent absent{fence};
  for (const auto& [rank, joins] : joins_of_rank_) {
    if (!present.contains(rank)) absent.ranks.push_back(rank);
  }
  if (!absent.ranks.empty()) outbox_.to_parent(encode(absent));
}

void NodeStore::abort(const Abort& abort) {
  generations_[abort.scope].abort = abort;
  for (const auto& [id, client] : clients_) {
    if (client.scope == abort.scope) outbox_.to_client(id, encode(abort));
  }
}

}  // namespace xrun
