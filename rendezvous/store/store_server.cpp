#include "rendezvous/store/store_server.hpp"

namespace xrun {

bool StoreServer::receive(const Frame& frame) {
  if (frame.type != StoreRequest::type) return false;
  auto request = decode<StoreRequest>(frame);
  const Scope scope = request.caller.scope;
  const std::string key = request.key;
  const bool wants_reply = request.operation != StoreRequest::Operation::leave;
  ImmediateStore& store =
      stores_.try_emplace(scope, scope.is_horovods() ? for_horovod_ : ImmediateStore::for_ranks)
          .first->second;
  const auto [reply, to_wake, all_have_left] = store.apply(std::move(request));
  if (all_have_left) stores_.erase(scope);
  // Before the reply, so that a node never reads an old copy after its own put.
  for (const StoreCaller& one : to_wake)
    to_node_(one.node, encode(StoreReply{.caller = one, .changed_key = key}));
  if (wants_reply) to_node_(reply.caller.node, encode(reply));
  return true;
}

}  // namespace xrun
