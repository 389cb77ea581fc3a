#pragma once

#include <functional>

#include "rendezvous/protocol/immediate_store_messages.hpp"

namespace xrun {

// An agent's way to one of the root's stores. It keeps the answers to gets, "absent" included,
// until the root says that the key has changed, so ranks that poll cost the tree nothing. It owns
// no socket or clock.
class StoreCache {
 public:
  using OnReply = std::function<void(const StoreReply&)>;

  StoreCache(Scope scope, int node, std::function<void(const Frame&)> to_root)
      : caller_{.scope = scope, .node = node}, to_root_(std::move(to_root)) {}

  // May call back before it returns.
  void get(const std::string& key, OnReply on_reply);
  void put(const std::string& key, const std::string& value, OnReply on_reply);
  void erase(const std::string& key, OnReply on_reply);

  // False if the frame is somebody else's.
  bool receive(const Frame& frame);

 private:
  void ask(StoreRequest request, OnReply on_reply);

  StoreCaller caller_;
  std::function<void(const Frame&)> to_root_;
  uint64_t requests_ = 0;
  std::map<uint64_t, OnReply> unanswered_;
  std::map<std::string, std::vector<OnReply>> readers_;
  std::map<std::string, StoreReply> copies_;
};

}  // namespace xrun
