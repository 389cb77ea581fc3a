#pragma once

#include <condition_variable>
#include <mutex>

#include "rendezvous/client/rendezvous.hpp"
#include "rendezvous/store/fence_state.hpp"
#include "rendezvous/store/immediate_store.hpp"

namespace xrun::peer {

// An abort or a notice. In a scope, only the first on each topic counts.
struct FaultReport {
  static constexpr std::string_view abort_topic = "";

  std::string topic;
  AbortCause cause{};
  std::string text;

  static auto fields(auto& m) { return std::tie(m.topic, m.cause, m.text); }
};

struct PeerMessage {
  enum class Kind : uint8_t {
    arrival,        // to rank 0: `sender` has entered `fence`, with `entries`
    release,        // down a tree: all have, with `entries`
    absence_query,  // to rank 0: who has not? To others: are you still there?
    proposal,       // to the first rank alive: is `fault` the first on its topic?
    decision,       // to all: `fault` is
    store,          // to rank 0: `request`
    wake_up,        // from whoever has set the key that the receiver watches
  };
  Kind kind{};
  int scope = 0;
  int sender = 0;
  int fence = 0;
  Entries entries;
  FaultReport fault;
  std::optional<StoreRequest> request;

  static auto fields(auto& m) {
    return std::tie(m.kind, m.scope, m.sender, m.fence, m.entries, m.fault, m.request);
  }
};

struct Reply {
  bool has_left = false;  // the scope
  std::vector<int> absent;
  std::optional<FaultReport> earlier;  // than the one proposed
  StoreReply from_store;
  std::vector<StoreCaller> to_wake;

  static auto fields(auto& m) {
    return std::tie(m.has_left, m.absent, m.earlier, m.from_store, m.to_wake);
  }
};

// What the other ranks have told this one. It owns no socket, and any thread may use it.
// Scope n is a process's n-th communicator or rendezvous. Scope 0 comes before them, and in its
// first fence each rank puts its PeerInfo, with its number as the key.
class Mailbox {
 public:
  Mailbox(int rank, int size) : rank_(rank), size_(size) {}

  Reply take(PeerMessage message);
  void leave(int scope);
  void open_store(int scope);
  // Returns the scopes that have one.
  std::vector<int> leave_all_stores();
  // Rank 0 has it once that rank has arrived, and the others after the fence.
  std::optional<std::string> info_of(int rank);

  // These wait for up to `timeout`. The first two throw Aborted if the scope is aborted instead.
  bool await_wake_up(int scope, Duration timeout);
  std::optional<Entries> await_release(int scope, int fence, Duration timeout);
  std::optional<FaultReport> await_decision(int scope, const std::string& topic, Duration timeout);

 private:
  struct ScopeState {
    std::map<int, FenceState> fences;
    std::map<std::string, FaultReport, std::less<>> first_proposals;
    std::map<std::string, FaultReport, std::less<>> decisions;
    bool left = false;
    bool has_store = false;
    bool is_woken = false;
    ImmediateStore store;
    std::map<int, ImmediateStore::Result> last_result_of_rank;

    void throw_if_aborted() const;
    ImmediateStore::Result apply_once(StoreRequest request);
  };

  FenceState& fence_of(int scope, int fence);

  int rank_;
  int size_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<int, ScopeState> scopes_;
};

}  // namespace xrun::peer
