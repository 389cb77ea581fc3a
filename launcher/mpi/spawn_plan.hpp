// From what MPI_Comm_spawn asks for to the plan of a new world.
#pragma once

#include <string>
#include <vector>

#include "launcher/mpi/slot_table.hpp"
#include "rendezvous/protocol/mpi_messages.hpp"

namespace xrun {

// A request, with its info keys understood.
struct SpawnOrder {
  std::vector<Program> programs;
  std::vector<SlotRequest> slots;  // of each program
  Entries for_children;
  std::vector<std::string> remarks;  // on keys that have no effect
};

// The rank that asked.
struct SpawnParent {
  const Plan& plan;  // of its world
  int rank = 0;
  int place = 0;  // in the table
};

// "2 ranks of './worker'"
std::string describe(const SpawnRequest& request);

// Throws an Error for one that cannot be served.
SpawnOrder read_spawn_request(const SpawnRequest& request, const SpawnParent& parent,
                              const SlotTable& table, MapBy map_by);

struct SpawnPlan {
  Plan plan;
  std::vector<int> places;  // in the table, of each node
};

// `places` has each rank's, and their hosts must have agents.
SpawnPlan plan_spawn(const Plan& job, int spawn, const SpawnOrder& order,
                     const std::vector<int>& places, const SlotTable& table);

}  // namespace xrun
