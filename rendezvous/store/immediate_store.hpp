#pragma once

#include <set>

#include "rendezvous/protocol/immediate_store_messages.hpp"

namespace xrun {

// One scope's keys, each of which can be read as soon as it is set. The root has them under xrun,
// and otherwise rank 0. It owns no socket or clock.
class ImmediateStore {
 public:
  // In bytes.
  struct Limits {
    size_t capacity;
    size_t cost_of_key;  // what book-keeping adds to a key and its value
    size_t longest_key = 1024;
    size_t longest_value = size_t{1} << 20;

    // Throws ProtocolError for a key or value that is too long.
    void check(const StoreRequest& request) const;
  };
  static const Limits for_ranks;
  static const Limits for_horovod;

  struct Result {
    StoreReply reply;
    std::vector<StoreCaller> to_wake;  // they watch the key or have cached it, and it has changed
    bool all_have_left = false;
  };

  explicit ImmediateStore(Limits limits = for_ranks) : limits_(limits) {}

  // Throws as Limits::check does.
  Result apply(StoreRequest request);

 private:
  std::optional<std::string> value_of(const std::string& key) const;
  size_t cost_of(const std::string& key, const std::string* value, size_t copies) const;
  // What it costs now, or would with `more_copies`.
  size_t present_cost_of(const std::string& key, size_t more_copies = 0) const;
  void add(const std::string& key, int64_t amount, Result& result);
  void set(const std::string& key, std::optional<std::string> value, Result& result);
  bool note_copy(const std::string& key, int node);
  void stop_watching(int rank);

  Limits limits_;
  size_t used_ = 0;
  int departures_ = 0;
  // Apart, since most keys have only a value, and cost_of_key must cover what one takes.
  std::map<std::string, std::string> values_;
  std::map<std::string, std::set<int>> caching_nodes_;
  std::map<std::string, std::map<int, StoreCaller>> watchers_;  // by rank
  std::map<int, std::string> key_watched_by_;  // a rank's next request ends its watch
};

inline constexpr ImmediateStore::Limits ImmediateStore::for_ranks{size_t{512} << 20, 128};
inline constexpr ImmediateStore::Limits ImmediateStore::for_horovod{size_t{512} << 20, 192};

}  // namespace xrun
