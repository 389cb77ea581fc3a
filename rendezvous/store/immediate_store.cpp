#include "rendezvous/store/immediate_store.hpp"

#include <charconv>
#include <utility>

namespace xrun {
namespace {

constexpr size_t cost_of_copy = 48;

std::optional<int64_t> read_counter(const std::string& text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

}  // namespace

void ImmediateStore::Limits::check(const StoreRequest& request) const {
  if (request.key.size() > longest_key || request.value.size() > longest_value) {
    throw ProtocolError("a key or value is too long for the store");
  }
}

ImmediateStore::Result ImmediateStore::apply(StoreRequest request) {
  using Operation = StoreRequest::Operation;
  const StoreCaller& caller = request.caller;
  const std::string& key = request.key;
  limits_.check(request);
  stop_watching(caller.rank);
  Entry& entry = entries_[key];
  Result result{{caller, request.sequence}};
  StoreReply& reply = result.reply;
  switch (request.operation) {
    case Operation::put: set(key, entry, std::move(request.value), result); break;
    case Operation::erase: set(key, entry, std::nullopt, result); break;
    case Operation::add: add(key, entry, request.amount, result); break;
    case Operation::get: reply.value = entry.value; break;
    case Operation::get_and_cache:
      reply.value = entry.value;
      reply.may_cache = note_copy(key, entry, caller.node);
      break;
    case Operation::watch:
      reply.value = entry.value;
      if (entry.value) break;
      entry.watchers[caller.rank] = caller;
      key_watched_by_[caller.rank] = key;
      break;
    case Operation::compare_and_set:
      if (entry.value == request.expected) {
        set(key, entry, std::move(request.value), result);
      } else {
        reply.outcome = StoreReply::Outcome::differs;
        reply.value = entry.value;
      }
      break;
    case Operation::leave:
      result.all_have_left = ++departures_ == request.ranks;
      if (result.all_have_left) *this = ImmediateStore(limits_);
      break;
  }
  forget_if_unused(key);
  return result;
}

// Watchers cost nothing, since there is at most one for each rank.
size_t ImmediateStore::cost_of(const std::string& key, const std::optional<std::string>& value,
                               size_t copies) const {
  if (!value && copies == 0) return 0;
  return limits_.cost_of_key + key.size() + (value ? value->size() : 0) + copies * cost_of_copy;
}

void ImmediateStore::add(const std::string& key, Entry& entry, int64_t amount, Result& result) {
  std::optional<int64_t> counter = read_counter(entry.value.value_or("0"));
  if (!counter) {
    result.reply.outcome = StoreReply::Outcome::not_a_counter;
  } else if (__builtin_add_overflow(*counter, amount, &*counter)) {
    result.reply.outcome = StoreReply::Outcome::overflow;
  } else {
    set(key, entry, std::to_string(*counter), result);
    result.reply.value = to_bytes(*counter);
  }
}

void ImmediateStore::set(const std::string& key, Entry& entry, std::optional<std::string> value,
                         Result& result) {
  const size_t used =
      used_ - cost_of(key, entry.value, entry.caching_nodes.size()) + cost_of(key, value, 0);
  if (used > limits_.capacity) {
    result.reply.outcome = StoreReply::Outcome::no_room;
    return;
  }
  used_ = used;
  entry.value.swap(value);  // assignment might keep the room of a longer one
  for (const int node : std::exchange(entry.caching_nodes, {})) {
    result.to_wake.push_back({.scope = result.reply.caller.scope, .node = node});
  }
  for (const auto& [rank, watcher] : std::exchange(entry.watchers, {})) {
    key_watched_by_.erase(rank);
    result.to_wake.push_back(watcher);
  }
}

// False if there is no room to remember it.
bool ImmediateStore::note_copy(const std::string& key, Entry& entry, int node) {
  const size_t copies = entry.caching_nodes.size();
  const size_t used =
      used_ - cost_of(key, entry.value, copies) + cost_of(key, entry.value, copies + 1);
  if (used > limits_.capacity) return false;
  if (entry.caching_nodes.insert(node).second) used_ = used;
  return true;
}

void ImmediateStore::stop_watching(int rank) {
  const auto watched = key_watched_by_.extract(rank);
  if (!watched) return;
  entries_.at(watched.mapped()).watchers.erase(rank);
  forget_if_unused(watched.mapped());
}

void ImmediateStore::forget_if_unused(const std::string& key) {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return;
  const Entry& entry = found->second;
  if (!entry.value && entry.caching_nodes.empty() && entry.watchers.empty()) entries_.erase(found);
}

}  // namespace xrun
