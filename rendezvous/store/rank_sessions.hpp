#pragma once

#include "rendezvous/protocol/immediate_store_messages.hpp"
#include "rendezvous/store/fenced_store.hpp"
#include "rendezvous/store/report_filter.hpp"

namespace xrun {

// The agent's end of libxrun's connections. It admits each to its rank's next generation, and
// answers its requests or hands them on. It is fed frames and owns no socket.
class RankSessions {
 public:
  using Id = uint64_t;

  struct Outbox {
    SendFrame to_parent;
    std::function<void(Id, const Frame&)> to_rank;
    // A rank has connected for the first time.
    std::function<void(int rank)> on_join = [](int) {};
  };

  // `welcome` holds the first generation's scope. The references must outlive this.
  RankSessions(Welcome welcome, int node, const std::vector<int>& local_ranks, NodeFences& fences,
               ReportFilter& reports, Outbox outbox);

  // Throws ProtocolError.
  void receive(Id id, const Frame& frame);
  void closed(Id id);

  void release(FenceRelease release);
  void abort(const Abort& abort);
  void pause_deadlines(bool pauses);
  // An answer from the root's store.
  void deliver(const StoreCaller& caller, const Frame& reply) const;

  RankPhase phase_of(int rank) const;

 private:
  struct Session {
    int rank = 0;
    Scope scope;
    int fences_entered = 0;
    std::optional<uint32_t> fence_request;
    bool ready = false;
    bool has_store = false;  // it belongs to an xrun_rendezvous
  };

  struct Generation {
    FencedStore keys;
    std::optional<Abort> abort;
    size_t departures = 0;
  };

  void admit(Id id, const Frame& frame);
  void enter_fence(Session& session, uint32_t request);
  void open_store(Session& session);
  void ask_store(const Session& session, StoreRequest request) const;
  void close_store(const Session& session) const;

  Welcome welcome_;
  int node_;
  NodeFences& fences_;
  ReportFilter& reports_;
  Outbox outbox_;
  std::map<int, int> joins_of_rank_;
  std::map<Id, Session> sessions_;
  std::map<Scope, Generation> generations_;
  bool deadlines_are_paused_ = false;
};

}  // namespace xrun
