#pragma once

#include <functional>

#include "rendezvous/protocol/shared_store_messages.hpp"

namespace xrun {

// One node's way to the root's SharedStore. It keeps the answers to gets, "absent" included, until
// the root withdraws them, so ranks that poll cost the tree nothing. Frames reach a node in order:
// once a put or erase of its own is answered, no copy that it holds is older than that.
// It owns no socket or clock.
class SharedStoreClient {
 public:
  using Reply = std::function<void(const SharedValue&)>;

  SharedStoreClient(int node, int attempt, std::function<void(const Frame&)> to_root)
      : node_(node), attempt_(attempt), to_root_(std::move(to_root)) {}

  // May reply before it returns.
  void get(const std::string& key, Reply reply);
  void put(const std::string& key, const std::string& value, Reply reply);
  void erase(const std::string& key, Reply reply);

  // False if the frame is somebody else's.
  bool receive(const Frame& frame);

 private:
  void ask(Frame request, Reply reply);

  int node_;
  int attempt_;
  std::function<void(const Frame&)> to_root_;
  uint32_t last_request_ = 0;
  std::map<uint32_t, Reply> unanswered_;
  std::map<std::string, std::vector<Reply>> readers_;
  std::map<std::string, SharedValue> copies_;
};

}  // namespace xrun
