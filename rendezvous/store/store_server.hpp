#pragma once

#include <functional>

#include "rendezvous/store/immediate_store.hpp"

namespace xrun {

// The root's immediate stores, one for each scope. It is fed frames and owns no socket.
class StoreServer {
 public:
  using ToNode = std::function<void(int node, const Frame&)>;

  explicit StoreServer(ToNode to_node,
                       ImmediateStore::Limits for_horovod = ImmediateStore::for_horovod)
      : to_node_(std::move(to_node)), for_horovod_(for_horovod) {}

  // False if the frame is somebody else's. Throws ProtocolError.
  bool receive(const Frame& frame);

 private:
  ToNode to_node_;
  ImmediateStore::Limits for_horovod_;
  std::map<Scope, ImmediateStore> stores_;
};

}  // namespace xrun
