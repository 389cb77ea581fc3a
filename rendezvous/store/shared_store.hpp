#pragma once

#include <functional>
#include <set>

#include "rendezvous/protocol/shared_store_messages.hpp"
#include "rendezvous/store/embedded_store.hpp"

namespace xrun {

// The root's keys and values, apart for each attempt. It remembers which nodes hold a copy of an
// answer and tells them when it changes, so they need not ask twice. It also serves the
// EmbeddedStore. It owns no socket or clock.
class SharedStore {
 public:
  using ToNode = std::function<void(int node, const Frame&)>;

  static constexpr size_t default_capacity = size_t{512} << 20;

  explicit SharedStore(ToNode to_node, size_t capacity = default_capacity)
      : to_node_(std::move(to_node)), capacity_(capacity) {}

  // False if the frame is somebody else's. Throws ProtocolError for a key or value past the limit.
  bool receive(const Frame& frame);

 private:
  using Key = std::pair<int, std::string>;  // the attempt comes first

  struct Entry {
    std::optional<std::string> value;
    std::set<int> nodes_with_copy;
  };

  SharedValue get(const Key& key, int node);
  SharedValue set(const Key& key, std::optional<std::string> value);

  ToNode to_node_;
  size_t capacity_;
  size_t used_ = 0;
  std::map<Key, Entry> entries_;
  EmbeddedStore embedded_;
};

}  // namespace xrun
