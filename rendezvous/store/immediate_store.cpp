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
  Result result{{caller, request.sequence}};
  StoreReply& reply = result.reply;
  switch (request.operation) {
    case Operation::put: set(key, std::move(request.value), result); break;
    case Operation::erase: set(key, std::nullopt, result); break;
    case Operation::add: add(key, request.amount, result); break;
    case Operation::get: reply.value = value_of(key); break;
    case Operation::get_and_cache:
      reply.value = value_of(key);
      reply.may_cache = note_copy(key, caller.node);
      break;
    case Operation::watch:
      reply.value = value_of(key);
      if (reply.value) break;
      watchers_[key][caller.rank] = caller;
      key_watched_by_[caller.rank] = key;
      break;
    case Operation::compare_and_set:
      if (value_of(key) == request.expected) {
        set(key, std::move(request.value), result);
      } else {
        reply.outcome = StoreReply::Outcome::differs;
        reply.value = value_of(key);
      }
      break;
    case Operation::leave:
      result.all_have_left = ++departures_ == request.ranks;
      if (result.all_have_left) *this = ImmediateStore(limits_);
      break;
  }
  return result;
}

std::optional<std::string> ImmediateStore::value_of(const std::string& key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

// Watchers cost nothing, since there is at most one for each rank.
size_t ImmediateStore::cost_of(const std::string& key, const std::string* value,
                               size_t copies) const {
  if (value == nullptr && copies == 0) return 0;
  return limits_.cost_of_key + key.size() + (value != nullptr ? value->size() : 0) +
         copies * cost_of_copy;
}

size_t ImmediateStore::present_cost_of(const std::string& key, size_t more_copies) const {
  const auto value = values_.find(key);
  const auto nodes = caching_nodes_.find(key);
  return cost_of(key, value == values_.end() ? nullptr : &value->second,
                 (nodes == caching_nodes_.end() ? 0 : nodes->second.size()) + more_copies);
}

void ImmediateStore::add(const std::string& key, int64_t amount, Result& result) {
  std::optional<int64_t> counter = read_counter(value_of(key).value_or("0"));
  if (!counter) {
    result.reply.outcome = StoreReply::Outcome::not_a_counter;
  } else if (__builtin_add_overflow(*counter, amount, &*counter)) {
    result.reply.outcome = StoreReply::Outcome::overflow;
  } else {
    set(key, std::to_string(*counter), result);
    result.reply.value = to_bytes(*counter);
  }
}

void ImmediateStore::set(const std::string& key, std::optional<std::string> value, Result& result) {
  const size_t used = used_ - present_cost_of(key) + cost_of(key, value ? &*value : nullptr, 0);
  if (used > limits_.capacity) {
    result.reply.outcome = StoreReply::Outcome::no_room;
    return;
  }
  used_ = used;
  if (value) {
    values_[key].swap(*value);  // assignment might keep the room of a longer one
  } else {
    values_.erase(key);
  }
  if (const auto nodes = caching_nodes_.extract(key)) {
    for (const int node : nodes.mapped())
      result.to_wake.push_back({.scope = result.reply.caller.scope, .node = node});
  }
  if (const auto watchers = watchers_.extract(key)) {
    for (const auto& [rank, watcher] : watchers.mapped()) {
      key_watched_by_.erase(rank);
      result.to_wake.push_back(watcher);
    }
  }
}

// False if there is no room to remember it.
bool ImmediateStore::note_copy(const std::string& key, int node) {
  const size_t used = used_ - present_cost_of(key) + present_cost_of(key, 1);
  if (used > limits_.capacity) return false;
  if (caching_nodes_[key].insert(node).second) used_ = used;
  return true;
}

void ImmediateStore::stop_watching(int rank) {
  const auto watched = key_watched_by_.extract(rank);
  if (!watched) return;
  const auto watchers = watchers_.find(watched.mapped());
  watchers->second.erase(rank);
  if (watchers->second.empty()) watchers_.erase(watchers);
}

}  // namespace xrun
