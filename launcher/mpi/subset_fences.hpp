#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "launcher/mpi/worlds.hpp"
#include "rendezvous/protocol/mpi_messages.hpp"

namespace xrun {

// Fences whose members are not one whole world, so that the tree cannot gather them. Each world's
// node comes once for all of its members.
class SubsetFences {
 public:
  using Reply = std::function<void(const MpiReply&)>;

  SubsetFences(FindWorld find_world, Reply reply)
      : find_world_(std::move(find_world)), reply_(std::move(reply)) {}

  void arrive(SubsetFence arrival);
  // Fails the fences that wait for a rank which has ended, and returns those ranks.
  std::vector<RankId> fail_deserted();
  // Adds to each fence's age. Returns the ranks on the nodes that one of over `limit` waits for.
  std::vector<RankId> age(Duration time, Duration limit);
  bool empty() const { return open_.empty(); }

 private:
  using Key = std::pair<std::string, std::vector<RankId>>;

  struct Party {
    std::vector<int> ranks;
    std::deque<std::pair<MpiCaller, std::string>> arrivals;
  };

  struct Open {
    std::map<std::pair<int, int>, Party> parties;  // by spawn and node
    size_t present = 0;
    Duration waited{};
  };

  // Nothing if a member is not there to come.
  std::optional<Open> parties_of(const std::vector<RankId>& members) const;
  std::optional<RankId> deserter_of(const Open& fence) const;
  void release(std::map<Key, Open>::iterator fence);

  FindWorld find_world_;
  Reply reply_;
  std::map<Key, Open> open_;
  uint32_t last_context_id_ = 0;
};

}  // namespace xrun
