#include "rendezvous/store/shared_store.hpp"

namespace xrun {
namespace {

// What book-keeping counts towards the capacity, in bytes.
constexpr size_t entry_cost = 192;
constexpr size_t copy_cost = 48;

size_t cost_of(const std::string& key, const std::optional<std::string>& value) {
  return entry_cost + key.size() + (value ? value->size() : 0);
}

std::pair<int, std::string> key_of(const auto& request) {
  if (request.key.size() > max_shared_key_bytes) throw ProtocolError("a shared key is too long");
  return {request.attempt, request.key};
}

}  // namespace

bool SharedStore::receive(const Frame& frame) {
  const auto reply = [&](int node, const SharedValue& answer) {
    to_node_(node, encode(answer, frame.request));
  };
  if (frame.type == SharedGet::type) {
    const auto request = decode<SharedGet>(frame);
    reply(request.node, get(key_of(request), request.node));
  } else if (frame.type == SharedPut::type) {
    const auto request = decode<SharedPut>(frame);
    if (request.value.size() > max_shared_value_bytes) {
      throw ProtocolError("a shared value is too long");
    }
    reply(request.node, set(key_of(request), request.value));
  } else if (frame.type == SharedErase::type) {
    const auto request = decode<SharedErase>(frame);
    reply(request.node, set(key_of(request), std::nullopt));
  } else if (frame.type == StoreRequest::type) {
    auto request = decode<StoreRequest>(frame);
    const bool wants_reply = request.operation != StoreRequest::Operation::leave;
    const auto [answer, to_wake] = embedded_.apply(std::move(request));
    if (wants_reply) to_node_(answer.caller.node, encode(answer));
    for (const StoreCaller& one : to_wake) to_node_(one.node, encode(StoreReply{one}));
  } else {
    return false;
  }
  return true;
}

SharedValue SharedStore::get(const Key& key, int node) {
  SharedValue answer{.attempt = key.first};
  const auto found = entries_.find(key);
  size_t cost = copy_cost;
  if (found == entries_.end()) {
    cost += cost_of(key.second, std::nullopt);
  } else {
    answer.value = found->second.value;
  }
  answer.may_keep = used_ + cost <= capacity_;
  if (answer.may_keep && entries_[key].nodes_with_copy.insert(node).second) used_ += cost;
  return answer;
}

SharedValue SharedStore::set(const Key& key, std::optional<std::string> value) {
  const auto& [attempt, name] = key;
  const auto old = entries_.find(key);
  size_t used = used_ + (value ? cost_of(name, value) : 0);
  if (old != entries_.end()) {
    used -= cost_of(name, old->second.value) + old->second.nodes_with_copy.size() * copy_cost;
  }
  if (used > capacity_) return {.attempt = attempt, .refused = true};

  used_ = used;
  if (old != entries_.end()) {
    for (const int node : old->second.nodes_with_copy) {
      to_node_(node, encode(SharedErase{node, attempt, name}));
    }
    entries_.erase(old);
  }
  if (value) entries_[key].value = std::move(value);
  return {.attempt = attempt};
}

}  // namespace xrun
