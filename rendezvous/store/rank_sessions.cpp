#include "rendezvous/store/rank_sessions.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "rendezvous/protocol/debugger_messages.hpp"
#include "rendezvous/store/immediate_store.hpp"

namespace xrun {

RankSessions::RankSessions(Welcome welcome, int node, const std::vector<int>& local_ranks,
                           NodeFences& fences, ReportFilter& reports, Outbox outbox)
    : welcome_(std::move(welcome)),
      node_(node),
      fences_(fences),
      reports_(reports),
      outbox_(std::move(outbox)) {
  for (const int rank : local_ranks) joins_of_rank_[rank] = 0;
}

// Whatever goes up is decoded first, so that a rank's junk closes its own link and not the node's.
void RankSessions::receive(Id id, const Frame& frame) {
  const auto found = sessions_.find(id);
  if (found == sessions_.end()) return admit(id, frame);
  Session& session = found->second;
  FencedStore& keys = generations_[session.scope].keys;
  switch (frame.type) {
    case Put::type: {
      Put put = decode<Put>(frame);
      return keys.put(session.rank, std::move(put.key), std::move(put.value));
    }
    case Get::type:
      return outbox_.to_rank(
          id, encode(Value{keys.get(session.rank, decode<Get>(frame).key)}, frame.request));
    case Fence::type: return enter_fence(session, frame.request);
    case Ready::type: session.ready = true; return;
    case HandleUpdate::type: return open_store(session);
    case StoreRequest::type: return ask_store(session, decode<StoreRequest>(frame));
    case Abort::type: {
      auto abort = decode<Abort>(frame);
      abort.witness = session.rank;
      return reports_.pass_up(abort);
    }
    case Notice::type: return reports_.pass_up(decode<Notice>(frame));
    case CallAlarm::type: return outbox_.to_parent(encode(CallAlarm{}));
    default: reject_unexpected(frame);
  }
}

void RankSessions::admit(Id id, const Frame& frame) {
  const auto refuse = [&](const std::string& reason) {
    outbox_.to_rank(id, encode(Refusal{reason}, frame.request));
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
  if (joins->second == 0) outbox_.on_join(request.rank);
  welcome_.scope.generation = joins->second++;
  sessions_[id] = {.rank = request.rank, .scope = welcome_.scope};
  outbox_.to_rank(id, encode(welcome_, frame.request));
  if (deadlines_are_paused_) outbox_.to_rank(id, encode(DeadlinePause{true}));
  if (const auto& earlier = generations_[welcome_.scope].abort)
    outbox_.to_rank(id, encode(*earlier));
}

void RankSessions::closed(Id id) {
  const auto entry = sessions_.extract(id);
  if (entry.empty()) return;
  const Session& session = entry.mapped();
  if (!session.ready) {
    reports_.pass_up(
        Abort{session.scope, AbortCause::peer_left, session.rank,
              fmt::format("rank {} on {} left during {}", session.rank, welcome_.nodes[node_].host,
                          session.has_store ? handle_call_at(0) : "xrun_init")});
  }
  if (session.has_store) close_store(session);
  if (++generations_[session.scope].departures == joins_of_rank_.size())
    generations_.erase(session.scope);
}

void RankSessions::enter_fence(Session& session, uint32_t request) {
  if (session.fence_request) throw ProtocolError("a second fence began before the first ended");
  session.fence_request = request;
  fences_.enter({session.scope, session.fences_entered++}, session.rank,
                generations_[session.scope].keys.take_unfenced(session.rank));
}

void RankSessions::release(FenceRelease release) {
  generations_[release.fence.scope].keys.merge(std::move(release.entries));
  for (auto& [id, session] : sessions_) {
    if (session.scope != release.fence.scope || !session.fence_request) continue;
    outbox_.to_rank(id, encode(FenceDone{}, *std::exchange(session.fence_request, {})));
  }
}

void RankSessions::abort(const Abort& abort) {
  generations_[abort.scope].abort = abort;
  for (const auto& [id, session] : sessions_) {
    if (session.scope == abort.scope) outbox_.to_rank(id, encode(abort));
  }
}

void RankSessions::pause_deadlines(bool pauses) {
  deadlines_are_paused_ = pauses;
  for (const auto& [id, session] : sessions_) outbox_.to_rank(id, encode(DeadlinePause{pauses}));
}

void RankSessions::open_store(Session& session) {
  const bool is_news = std::ranges::none_of(sessions_, [&](const auto& other) {
    return other.second.has_store && other.second.scope == session.scope;
  });
  if (is_news) outbox_.to_parent(encode(HandleUpdate{{session.scope}}));
  session.has_store = true;
}

void RankSessions::ask_store(const Session& session, StoreRequest request) const {
  ImmediateStore::for_ranks.check(request);
  request.caller = {session.scope, session.rank, node_};
  outbox_.to_parent(encode(request));
}

void RankSessions::deliver(const StoreCaller& caller, const Frame& reply) const {
  for (const auto& [id, session] : sessions_) {
    if (session.scope == caller.scope && session.rank == caller.rank) outbox_.to_rank(id, reply);
  }
}

void RankSessions::close_store(const Session& session) const {
  outbox_.to_parent(encode(HandleUpdate{{session.scope, session.fences_entered}, session.rank}));
  StoreRequest leave{StoreRequest::Operation::leave};
  for (const RankMap::Block& block : welcome_.rank_map)
    leave.ranks += block.nodes * block.per_node * block.rounds;
  ask_store(session, std::move(leave));
}

RankPhase RankSessions::phase_of(int rank) const {
  bool connected = false;
  for (const auto& [id, session] : sessions_) {
    if (session.rank != rank) continue;
    if (!session.ready) return RankPhase::in_init;
    if (session.fence_request) return RankPhase::in_fence;
    connected = true;
  }
  if (connected) return RankPhase::joined;
  return joins_of_rank_.at(rank) > 0 ? RankPhase::finalized : RankPhase::running;
}

}  // namespace xrun
