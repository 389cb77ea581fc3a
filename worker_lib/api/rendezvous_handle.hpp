#pragma once

#include "rendezvous/store/immediate_store.hpp"
#include "worker_lib/core/first_error.hpp"

namespace xrun::worker {

// What an xrun_rendezvous is. Its calls throw as xrun/rendezvous.h describes.
class RendezvousHandle {
 public:
  // Waits for all ranks.
  explicit RendezvousHandle(const Environment& environment);

  const World& world() const { return world_; }

  struct Node {
    std::string host;
    std::string address;
    std::string interface;
  };
  const Node& node_of(int rank) const { return nodes_[world_.map.node_of(rank)]; }

  void put(std::string key, std::string value);
  // With no timeout it has the deadline of init.
  std::string get(const std::string& key, std::optional<Duration> timeout);
  int64_t add(std::string key, int64_t amount);
  // Whether it was set, and the value afterwards.
  std::pair<bool, std::optional<std::string>> compare_and_set(std::string key,
                                                              std::optional<std::string> expected,
                                                              std::string desired);
  void fence();
  std::vector<std::string> allgather(const std::string& blob);
  // Any thread.
  void abort(const std::string& reason);

  void disown();
  bool is_disowned() const { return disowned_; }

 private:
  template <typename Body>
  auto attempt(const Body& body);
  template <typename Body>
  auto attempt_on_key(const Body& body);
  StoreReply apply(StoreRequest request);
  std::optional<StoreReply> ask(StoreRequest& request, Duration limit);
  bool await_wake_up(Duration timeout);
  void enter_fence(const std::string& call, const std::string& other_call);

  World world_;
  FirstError first_error_{world_};
  Duration init_timeout_;
  std::vector<Node> nodes_;
  ImmediateStore own_store_;  // for a world of one without xrun
  uint64_t requests_ = 0;
  uint64_t fences_ = 0;
  bool disowned_ = false;
};

}  // namespace xrun::worker
