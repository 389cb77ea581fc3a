// The store that needs no fence, behind xrun/rendezvous.h and Horovod. See docs/protocol.md.
#pragma once

#include "rendezvous/protocol/store_messages.hpp"

namespace xrun {

// The call in which a rank waits at that fence of an xrun_rendezvous.
inline std::string_view handle_call_at(int fence) {
  return fence == 0 ? "xrun_rendezvous_open" : "xrun_rendezvous_fence or xrun_rendezvous_allgather";
}

// Up. The scope is that of an xrun_rendezvous, and `departed` will not come to this fence.
struct HandleUpdate {
  static constexpr MessageType type = MessageType::handle_update;
  FenceId fence;
  std::optional<int> departed;

  static auto fields(auto& m) { return std::tie(m.fence, m.departed); }
};

struct StoreCaller {
  Scope scope;
  int rank = 0;  // means nothing when an agent asks for itself
  int node = 0;

  static auto fields(auto& m) { return std::tie(m.scope, m.rank, m.node); }
};

struct StoreRequest {
  static constexpr MessageType type = MessageType::store_request;
  enum class Operation : uint8_t {
    put,
    get,
    watch,  // a get that, if the key is absent, has the caller woken when it is set
    add,
    compare_and_set,
    leave,
    erase,
    get_and_cache,  // a get that has the caller's node told when the key next changes
  };
  Operation operation{};
  std::string key;
  std::string value;
  std::optional<std::string> expected;
  int64_t amount = 0;
  StoreCaller caller;
  int ranks = 0;          // that must leave before the keys go
  uint64_t sequence = 0;  // counts the caller's requests from 1

  static auto fields(auto& m) {
    return std::tie(m.operation, m.key, m.value, m.expected, m.amount, m.caller, m.ranks,
                    m.sequence);
  }
};

struct StoreReply {
  static constexpr MessageType type = MessageType::store_reply;
  enum class Outcome : uint8_t { done, differs, not_a_counter, overflow, no_room };
  // As a sequence: this is no reply, but says that `changed_key` has changed.
  static constexpr uint64_t wake_up = 0;

  StoreCaller caller;
  uint64_t sequence = wake_up;
  Outcome outcome = Outcome::done;
  std::optional<std::string> value;
  bool may_cache = false;
  std::string changed_key;

  static auto fields(auto& m) {
    return std::tie(m.caller, m.sequence, m.outcome, m.value, m.may_cache, m.changed_key);
  }
};

}  // namespace xrun
