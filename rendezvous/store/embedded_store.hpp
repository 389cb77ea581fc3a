#pragma once

#include "rendezvous/protocol/immediate_store_messages.hpp"

namespace xrun {

// The keys of each xrun_rendezvous. The root has it under xrun, and otherwise rank 0. It owns no
// socket or clock.
class EmbeddedStore {
 public:
  static constexpr size_t default_capacity = size_t{512} << 20;  // for each scope
  static constexpr size_t cost_of_a_key = 128;

  struct Result {
    StoreReply reply;
    std::vector<StoreCaller> to_wake;
  };

  explicit EmbeddedStore(size_t capacity = default_capacity) : capacity_(capacity) {}

  // A scope's keys go when its last rank has left.
  Result apply(StoreRequest request);

 private:
  struct Keys {
    Entries values;
    size_t used = 0;
    int departures = 0;
    std::map<std::string, std::map<int, StoreCaller>> watchers;
    std::map<int, std::string> key_watched_by;

    void stop_watching(int rank);
  };

  void set(Keys& keys, const std::string& key, std::string value, Result& result) const;

  size_t capacity_;
  std::map<Scope, Keys> scopes_;
};

}  // namespace xrun
