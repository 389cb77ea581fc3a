#include "rendezvous/store/store_cache.hpp"

namespace xrun {

void StoreCache::get(const std::string& key, OnReply on_reply) {
  if (const auto copy = copies_.find(key); copy != copies_.end()) return on_reply(copy->second);
  std::vector<OnReply>& readers = readers_[key];
  readers.push_back(std::move(on_reply));
  if (readers.size() > 1) return;
  ask({StoreRequest::Operation::get_and_cache, key}, [this, key](const StoreReply& reply) {
    if (reply.may_cache) copies_[key] = reply;
    const auto waiting = readers_.extract(key);
    for (const OnReply& reader : waiting.mapped()) reader(reply);
  });
}

void StoreCache::put(const std::string& key, const std::string& value, OnReply on_reply) {
  ask({StoreRequest::Operation::put, key, value}, std::move(on_reply));
}

void StoreCache::erase(const std::string& key, OnReply on_reply) {
  ask({StoreRequest::Operation::erase, key}, std::move(on_reply));
}

void StoreCache::ask(StoreRequest request, OnReply on_reply) {
  request.caller = caller_;
  request.sequence = ++requests_;
  unanswered_[request.sequence] = std::move(on_reply);
  to_root_(encode(request));
}

bool StoreCache::receive(const Frame& frame) {
  if (frame.type != StoreReply::type) return false;
  const auto reply = decode<StoreReply>(frame);
  if (reply.caller.scope != caller_.scope) return true;  // it was meant for an earlier attempt
  if (reply.sequence == StoreReply::wake_up) {
    copies_.erase(reply.changed_key);
    return true;
  }
  const auto request = unanswered_.extract(reply.sequence);
  if (!request) reject_unexpected(frame);
  request.mapped()(reply);
  return true;
}

}  // namespace xrun
