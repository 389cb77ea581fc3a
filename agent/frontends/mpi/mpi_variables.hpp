// The variables by which MPI libraries find the agent, and the settings that xrun chooses for them.
#pragma once

#include "agent/process/rank_plan.hpp"
#include "common/error.hpp"
#include "common/rank_map.hpp"

namespace xrun {

// The agent serves both protocols on `port`.
void describe_to_mpi(const RankMap& map, int rank, const std::string& world_name, int port,
                     Environment& environment);

struct MpiHost {
  std::string interface;  // the proved one
  bool is_only_host = false;
  bool oversubscribed = false;
  std::string rdma_devices = "/sys/class/infiniband";
};

// Adds the settings that the user has made neither in a variable nor in one of Open MPI's files.
// Reading those may block.
void add_mpi_defaults(const MpiHost& host, std::vector<RankPlan>& plans);

// Afterwards, adds the settings that MPI needs in the containers that the ranks will start, and
// warns of containers that break the job. Reads the ranks' scripts, and so may block.
void allow_for_containers(bool serves_mpi, int job_size, std::vector<RankPlan>& plans,
                          std::vector<Diagnostic>& notices);

}  // namespace xrun
