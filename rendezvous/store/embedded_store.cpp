#include "rendezvous/store/embedded_store.hpp"

#include <charconv>

#include "common/os/environment.hpp"

namespace xrun {
namespace {

std::optional<int64_t> read_counter(const std::string& text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

}  // namespace

EmbeddedStore::Result EmbeddedStore::apply(StoreRequest request) {
  using Operation = StoreRequest::Operation;
  using Outcome = StoreReply::Outcome;
  const StoreCaller& caller = request.caller;
  const std::string& key = request.key;
  Keys& keys = scopes_[caller.scope];
  keys.stop_watching(caller.rank);
  Result result{{caller, request.sequence}};
  StoreReply& reply = result.reply;
  switch (request.operation) {
    case Operation::put: set(keys, key, std::move(request.value), result); break;
    case Operation::get:
    case Operation::watch:
      reply.value = lookup(keys.values, key);
      if (reply.value || request.operation == Operation::get) break;
      keys.watchers[key][caller.rank] = caller;
      keys.key_watched_by[caller.rank] = key;
      break;
    case Operation::add: {
      std::optional<int64_t> counter = read_counter(lookup(keys.values, key).value_or("0"));
      if (!counter) {
        reply.outcome = Outcome::not_a_counter;
      } else if (__builtin_add_overflow(*counter, request.amount, &*counter)) {
        reply.outcome = Outcome::overflow;
      } else {
        set(keys, key, std::to_string(*counter), result);
        reply.value = to_bytes(*counter);
      }
      break;
    }
    case Operation::compare_and_set:
      if (std::optional<std::string> now = lookup(keys.values, key); now != request.expected) {
        reply.outcome = Outcome::differs;
        reply.value = std::move(now);
      } else {
        set(keys, key, std::move(request.value), result);
      }
      break;
    case Operation::leave:
      if (++keys.departures == request.ranks) scopes_.erase(caller.scope);
      break;
  }
  return result;
}

void EmbeddedStore::set(Keys& keys, const std::string& key, std::string value,
                        Result& result) const {
  const auto old = keys.values.find(key);
  const size_t used = old == keys.values.end()
                          ? keys.used + cost_of_a_key + key.size() + value.size()
                          : keys.used - old->second.size() + value.size();
  if (used > capacity_) {
    result.reply.outcome = StoreReply::Outcome::no_room;
    return;
  }
  keys.used = used;
  keys.values[key].swap(value);  // assignment might keep the room of a longer one
  const auto watchers = keys.watchers.extract(key);
  if (!watchers) return;
  for (const auto& [rank, watcher] : watchers.mapped()) {
    keys.key_watched_by.erase(rank);
    result.to_wake.push_back(watcher);
  }
}

void EmbeddedStore::Keys::stop_watching(int rank) {
  const auto watched = key_watched_by.extract(rank);
  if (!watched) return;
  const auto of_key = watchers.find(watched.mapped());
  of_key->second.erase(rank);
  if (of_key->second.empty()) watchers.erase(of_key);
}

}  // namespace xrun
