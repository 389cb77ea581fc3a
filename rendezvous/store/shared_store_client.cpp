#include "rendezvous/store/shared_store_client.hpp"

namespace xrun {

void SharedStoreClient::get(const std::string& key, Reply reply) {
  if (const auto copy = copies_.find(key); copy != copies_.end()) return reply(copy->second);
  std::vector<Reply>& readers = readers_[key];
  readers.push_back(std::move(reply));
  if (readers.size() > 1) return;
  ask(encode(SharedGet{node_, attempt_, key}), [this, key](const SharedValue& answer) {
    if (answer.may_keep) copies_[key] = answer;
    const auto waiting = readers_.extract(key);
    for (const Reply& reader : waiting.mapped()) reader(answer);
  });
}

void SharedStoreClient::put(const std::string& key, const std::string& value, Reply reply) {
  ask(encode(SharedPut{node_, attempt_, key, value}), std::move(reply));
}

void SharedStoreClient::erase(const std::string& key, Reply reply) {
  ask(encode(SharedErase{node_, attempt_, key}), std::move(reply));
}

void SharedStoreClient::ask(Frame request, Reply reply) {
  request.request = ++last_request_;
  unanswered_[request.request] = std::move(reply);
  to_root_(request);
}

bool SharedStoreClient::receive(const Frame& frame) {
  if (frame.type == SharedErase::type) {
    const auto withdrawn = decode<SharedErase>(frame);
    if (withdrawn.attempt == attempt_) copies_.erase(withdrawn.key);
    return true;
  }
  if (frame.type != SharedValue::type) return false;
  const auto answer = decode<SharedValue>(frame);
  if (answer.attempt != attempt_) return true;
  const auto request = unanswered_.extract(frame.request);
  if (!request) reject_unexpected(frame);
  request.mapped()(answer);
  return true;
}

}  // namespace xrun
