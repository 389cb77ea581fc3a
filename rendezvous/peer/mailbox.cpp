#include "rendezvous/peer/mailbox.hpp"

#include "common/os/environment.hpp"

namespace xrun::pmix {

// A letter whose reply was late comes again, so taking one twice does no harm.
Reply Board::take(Letter letter) {
  const std::lock_guard lock(mutex_);
  ScopeState& scope = scopes_[letter.scope];
  Reply reply{.has_left = scope.left};
  switch (letter.kind) {
    case Letter::Kind::arrival:
    case Letter::Kind::release: {
      Gathering& fence = scope.fences[letter.fence];
      if (fence.released) break;
      fence.arrived.insert(letter.sender);
      fence.entries.merge(letter.entries);
      fence.released = letter.kind == Letter::Kind::release || std::ssize(fence.arrived) == size_;
      if (fence.released) changed_.notify_all();
      break;
    }
    case Letter::Kind::roll_call:
      for (int rank = 0; rank_ == 0 && rank < size_; ++rank) {
        const Gathering& fence = scope.fences[letter.fence];
        if (!fence.released && !fence.arrived.contains(rank)) reply.absent.push_back(rank);
      }
      break;
    case Letter::Kind::proposal: {
      const auto [first, is_new] = scope.first_proposals.emplace(letter.story.topic, letter.story);
      if (!is_new) reply.earlier = first->second;
      break;
    }
    case Letter::Kind::ruling:
      scope.first_proposals.emplace(letter.story.topic, letter.story);
      scope.rulings.emplace(letter.story.topic, letter.story);
      changed_.notify_all();
      break;
    case Letter::Kind::store: {
      if (!letter.request) break;
      EmbeddedStore::Result result = apply_once(scope, std::move(*letter.request));
      reply.from_store = std::move(result.reply);
      reply.to_wake = std::move(result.to_wake);
      break;
    }
    case Letter::Kind::wake_up:
      scope.is_woken = true;
      changed_.notify_all();
      break;
  }
  return reply;
}

EmbeddedStore::Result Board::apply_once(ScopeState& scope, StoreRequest request) {
  using enum StoreRequest::Operation;
  if (request.operation == get || request.operation == watch) return store_.apply(request);
  EmbeddedStore::Result& last = scope.last_result_of_rank[request.caller.rank];
  if (request.sequence > last.reply.sequence) last = store_.apply(std::move(request));
  return last;
}

void Board::open_store(int scope) {
  const std::lock_guard lock(mutex_);
  scopes_[scope].has_store = true;
}

std::vector<int> Board::leave_all_stores() {
  const std::lock_guard lock(mutex_);
  std::vector<int> numbers;
  for (auto& [number, scope] : scopes_) {
    if (!scope.has_store) continue;
    scope.left = true;
    numbers.push_back(number);
  }
  return numbers;
}

void Board::ScopeState::throw_if_aborted() const {
  const auto abort = rulings.find(Story::abort_topic);
  if (abort != rulings.end()) throw Aborted(abort->second.cause, abort->second.text);
}

bool Board::await_wake_up(int scope, Duration patience) {
  std::unique_lock lock(mutex_);
  ScopeState& state = scopes_[scope];
  changed_.wait_for(lock, patience,
                    [&] { return state.is_woken || state.rulings.contains(Story::abort_topic); });
  state.throw_if_aborted();
  return std::exchange(state.is_woken, false);
}

void Board::leave(int scope) {
  const std::lock_guard lock(mutex_);
  scopes_[scope].left = true;
  scopes_[scope].fences.clear();
}

std::optional<std::string> Board::card_of(int rank) {
  const std::lock_guard lock(mutex_);
  return lookup(scopes_[0].fences[0].entries, std::to_string(rank));
}

std::optional<Entries> Board::await_release(int scope, int fence, Duration patience) {
  std::unique_lock lock(mutex_);
  const auto& rulings = scopes_[scope].rulings;
  Gathering& gathering = scopes_[scope].fences[fence];
  changed_.wait_for(lock, patience,
                    [&] { return gathering.released || rulings.contains(Story::abort_topic); });
  if (gathering.released) {
    if (scope > 0) scopes_[scope].fences.erase(fence - 2);  // no rank can be that far behind
    return gathering.entries;
  }
  scopes_[scope].throw_if_aborted();
  return std::nullopt;
}

std::optional<Story> Board::await_ruling(int scope, const std::string& topic, Duration patience) {
  std::unique_lock lock(mutex_);
  const auto& rulings = scopes_[scope].rulings;
  const auto is_known = [&] { return rulings.contains(topic); };
  if (patience > 0s) changed_.wait_for(lock, patience, is_known);
  return is_known() ? std::optional(rulings.at(topic)) : std::nullopt;
}

}  // namespace xrun::pmix
