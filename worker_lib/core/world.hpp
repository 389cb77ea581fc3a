#pragma once

#include <atomic>
#include <memory>

#include "rendezvous/client/rendezvous.hpp"
#include "rendezvous/protocol/call_log.hpp"

namespace xrun::worker {

// A rank's place among ranks that are grouped into nodes.
struct Place {
  Place() = default;
  Place(RankMap all, int own_rank);

  RankMap map{std::vector<int>{0}};
  int rank = 0;
  int node = 0;
  int local_rank = 0;

  int size() const { return map.size(); }
  int nodes() const { return map.nodes(); }
  int local_size() const { return map.local_size(node); }
  // The rank that speaks for a node on the network.
  int leader_of(int some_node) const { return map.ranks_on(some_node)[0]; }
};

// Who this rank is among the ranks of a communicator, and its line to the job.
struct World : Place {
  std::shared_ptr<Rendezvous> rendezvous;  // null in a world of one without xrun
  int gpu = -1;
  std::vector<int> gpus;  // the rank's own; empty where the program is free to use any

  // For a part of the job, which xrun_split or xrun_subset has made.
  const World* whole = nullptr;
  std::vector<int> job_ranks;  // by rank
  uint64_t id = 0;             // the same on all its ranks

  // From xrun_set_stall_timeout, or else 0.
  std::shared_ptr<std::atomic<Duration>> own_stall_timeout =
      std::make_shared<std::atomic<Duration>>(0s);

  // Of the job's own world, which must outlive the result. `ranks` has this rank among them.
  World part(std::span<const int> ranks, uint64_t its_id) const;
  const World& of_job() const { return whole != nullptr ? *whole : *this; }
  // Users are told the job's ranks. A negative number, which is no rank, stays.
  int job_rank(int some_rank) const {
    return whole != nullptr && some_rank >= 0 ? job_ranks[some_rank] : some_rank;
  }
  std::vector<int> job_ranks_of(std::span<const int> ranks) const;
  std::string host_of(int some_rank) const;
  // "rank 2 on node2"
  std::string name_of(int some_rank) const;
  // Nothing, or " in the group of ranks 0,2"
  std::string in_group() const;
  // As xrun::describe and xrun::activity_of, with the job's ranks.
  std::string describe(const Signature& call) const;
  std::string activity_of(const Signature& call) const;
  Signature with_job_ranks(Signature call) const;
};

// Those ranks, numbered in that order, with the nodes that have any of them.
RankMap map_of_part(const RankMap& map, std::span<const int> ranks);

}  // namespace xrun::worker
