#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/plan/plan.hpp"

namespace xrun {

// MPI_UNIVERSE_SIZE.
int universe_size(const Options& options, const Plan& plan);
// Those of the allocation that get no ranks at the start.
std::vector<Host> idle_hosts(const Plan& plan);

// Where some of a spawn's ranks may go.
struct SlotRequest {
  int ranks = 0;
  // Places in the table, each with the number of ranks that it takes before the next has a turn.
  std::vector<std::pair<int, int>> turns;
  bool is_one_round = false;
};

// The hosts that one attempt may spawn on, and how full they are.
class SlotTable {
 public:
  struct Entry {
    Host host;
    bool is_here = false;
    std::optional<AgentId> agent;
    NodeAddress address;   // once it has an agent
    bool is_held = false;  // its agent will stay, though it may have no ranks
    int ranks = 0;
    int spawned_ranks = 0;  // of those
  };

  // Node n of the plan is entry n. The options must outlive it.
  SlotTable(const Options& options, const Plan& plan, const std::vector<Host>& idle);

  Entry& operator[](int place) { return entries_.at(place); }
  const Entry& operator[](int place) const { return entries_.at(place); }
  int size() const { return static_cast<int>(entries_.size()); }
  // Throws an Error if the job has no such host.
  int find(std::string_view name) const;

  // Each rank's place, or nothing if they do not fit. It takes no slots.
  std::optional<std::vector<int>> place(const std::vector<SlotRequest>& requests) const;
  bool would_fit_without_spawned_ranks(const std::vector<SlotRequest>& requests) const;
  std::string explain_lack_of_slots(const std::vector<SlotRequest>& requests) const;

  void take_slot(int place);
  void free_slot(int place, bool was_spawned);

 private:
  // Only a node's own xrun can start its agent, and that leaves when the agent does.
  bool has_left(const Entry& entry) const { return has_members_ && !entry.agent; }
  std::optional<std::vector<int>> place(const std::vector<SlotRequest>& requests,
                                        std::vector<int> used) const;

  const Options& options_;
  std::string source_;
  bool is_unlimited_;
  bool has_members_;
  std::vector<Entry> entries_;
};

}  // namespace xrun
