#include "rendezvous/peer/mailbox.hpp"

#include "common/os/environment.hpp"

namespace xrun::peer {

// A message whose reply was late comes again, so taking one twice does no harm.
Reply Mailbox::take(PeerMessage message) {
  const std::lock_guard lock(mutex_);
  ScopeState& scope = scopes_[message.scope];
  Reply reply{.has_left = scope.left};
  switch (message.kind) {
    case PeerMessage::Kind::arrival:
    case PeerMessage::Kind::release: {
      FenceState& fence = fence_of(message.scope, message.fence);
      const int rank = message.kind == PeerMessage::Kind::arrival ? message.sender : 0;
      if (fence.arrive(rank, std::move(message.entries)) && fence.is_complete())
        changed_.notify_all();
      break;
    }
    case PeerMessage::Kind::absence_query:
      if (rank_ == 0) reply.absent = fence_of(message.scope, message.fence).absent_ranks();
      break;
    case PeerMessage::Kind::proposal: {
      const auto [first, is_new] =
          scope.first_proposals.emplace(message.fault.topic, message.fault);
      if (!is_new) reply.earlier = first->second;
      break;
    }
    case PeerMessage::Kind::decision:
      scope.first_proposals.emplace(message.fault.topic, message.fault);
      scope.decisions.emplace(message.fault.topic, message.fault);
      changed_.notify_all();
      break;
    case PeerMessage::Kind::store: {
      if (!message.request) break;
      ImmediateStore::Result result = scope.apply_once(std::move(*message.request));
      reply.from_store = std::move(result.reply);
      reply.to_wake = std::move(result.to_wake);
      break;
    }
    case PeerMessage::Kind::wake_up:
      scope.is_woken = true;
      changed_.notify_all();
      break;
  }
  return reply;
}

ImmediateStore::Result Mailbox::ScopeState::apply_once(StoreRequest request) {
  using enum StoreRequest::Operation;
  if (request.operation == get || request.operation == watch) return store.apply(request);
  ImmediateStore::Result& last = last_result_of_rank[request.caller.rank];
  if (request.sequence > last.reply.sequence) last = store.apply(std::move(request));
  return last;
}

// Rank 0 waits for every rank. The others wait only for rank 0's release, whoever passes it on.
FenceState& Mailbox::fence_of(int scope, int fence) {
  return scopes_[scope].fences.try_emplace(fence, rank_ == 0 ? size_ : 1).first->second;
}

void Mailbox::open_store(int scope) {
  const std::lock_guard lock(mutex_);
  scopes_[scope].has_store = true;
}

std::vector<int> Mailbox::leave_all_stores() {
  const std::lock_guard lock(mutex_);
  std::vector<int> numbers;
  for (auto& [number, scope] : scopes_) {
    if (!scope.has_store) continue;
    scope.left = true;
    numbers.push_back(number);
  }
  return numbers;
}

void Mailbox::ScopeState::throw_if_aborted() const {
  const auto abort = decisions.find(FaultReport::abort_topic);
  if (abort != decisions.end()) throw Aborted(abort->second.cause, abort->second.text);
}

bool Mailbox::await_wake_up(int scope, Duration timeout) {
  std::unique_lock lock(mutex_);
  ScopeState& state = scopes_[scope];
  changed_.wait_for(lock, timeout, [&] {
    return state.is_woken || state.decisions.contains(FaultReport::abort_topic);
  });
  state.throw_if_aborted();
  return std::exchange(state.is_woken, false);
}

void Mailbox::leave(int scope) {
  const std::lock_guard lock(mutex_);
  scopes_[scope].left = true;
  scopes_[scope].fences.clear();
}

std::optional<std::string> Mailbox::info_of(int rank) {
  const std::lock_guard lock(mutex_);
  return lookup(fence_of(0, 0).entries(), std::to_string(rank));
}

std::optional<Entries> Mailbox::await_release(int scope, int fence, Duration timeout) {
  std::unique_lock lock(mutex_);
  const auto& decisions = scopes_[scope].decisions;
  FenceState& state = fence_of(scope, fence);
  changed_.wait_for(lock, timeout, [&] {
    return state.is_complete() || decisions.contains(FaultReport::abort_topic);
  });
  if (state.is_complete()) {
    if (scope > 0) scopes_[scope].fences.erase(fence - 2);  // no rank can be that far behind
    return state.entries();
  }
  scopes_[scope].throw_if_aborted();
  return std::nullopt;
}

std::optional<FaultReport> Mailbox::await_decision(int scope, const std::string& topic,
                                                   Duration timeout) {
  std::unique_lock lock(mutex_);
  const auto& decisions = scopes_[scope].decisions;
  const auto is_known = [&] { return decisions.contains(topic); };
  if (timeout > 0s) changed_.wait_for(lock, timeout, is_known);
  return is_known() ? std::optional(decisions.at(topic)) : std::nullopt;
}

}  // namespace xrun::peer
