#pragma once

#include <functional>
#include <set>

#include "rendezvous/protocol/status_messages.hpp"
#include "rendezvous/store/fence.hpp"

namespace xrun {

// One node's part of the key-value store. Puts collect here, travel with the next fence, and are
// then read here. It is fed frames and owns no socket.
class NodeStore {
 public:
  using ClientId = uint64_t;

  struct Outbox {
    std::function<void(const Frame&)> to_parent;
    std::function<void(ClientId, const Frame&)> to_client;
  };

  // `welcome` holds the first generation's scope.
  NodeStore(Welcome welcome, int node, const std::vector<int>& local_ranks, int children,
            Outbox outbox);

  void from_client(ClientId id, const Frame& frame);
  void client_closed(ClientId id);
  // These return false for a frame that is not the store's.
  bool from_child(const Frame& frame);
  bool from_parent(const Frame& frame);
  bool from_root(const Frame& frame);

  // MPI's ranks have protocols of their own, so the store only carries their fences.
  void enter_mpi_fence(const FenceId& fence, int rank, Entries entries);
  void on_mpi_release(std::function<void(FenceRelease)> take) { to_mpi_ = std::move(take); }

  // Called when a rank first joins, through libxrun or MPI.
  void on_join(std::function<void(int rank)> take) { on_join_ = std::move(take); }
  // Of a rank that is alive.
  RankPhase phase_of(int rank) const;

 private:
  struct Client {
    int rank = 0;
    Scope scope;
    Entries unfenced;
    int fences_entered = 0;
    std::optional<uint32_t> fence_request;
    bool ready = false;
    bool has_store = false;
  };

  struct Generation {
    Entries entries;
    std::optional<Abort> abort;
    size_t departures = 0;
  };

  void join(ClientId id, const Frame& frame);
  bool from_embedded(Client& client, const Frame& frame);
  void embedded_closed(const Client& client);
  void enter_fence(Client& client, uint32_t request);
  void open(const FenceId& fence);
  void arrive(const FenceId& fence, Entries entries);
  void pass_up(const Abort& abort);
  void pass_up(const Notice& notice);
  void release(FenceRelease release);
  void answer_absence_query(const FenceId& fence);
  void abort(const Abort& abort);

  Welcome welcome_;
  int node_;
  std::map<int, int> joins_of_rank_;
  Outbox outbox_;
  FenceMerger merger_;
  std::map<ClientId, Client> clients_;
  std::map<Scope, Generation> generations_;
  std::map<FenceId, std::set<int>> in_mpi_fence_;
  std::set<int> mpi_ranks_;
  std::set<Scope> aborts_passed_up_;
  std::set<std::string> slow_topics_;
  std::function<void(FenceRelease)> to_mpi_;
  std::function<void(int rank)> on_join_;
};

}  // namespace xrun
