#include "agent/frontends/frameworks/torchrun_habits.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "common/text/text.hpp"

namespace xrun {

void follow_torchrun(const Launch& launch, const RankMap& map, int rank, ProcessSpec& process) {
  const TorchrunSetup& torchrun = launch.frameworks.torchrun;
  Environment& environment = process.environment;
  environment.erase("XRUN_RUN_ID");
  if (!torchrun.enabled) return;
  // Job scripts export these with other meanings, such as WORLD_SIZE for the number of nodes.
  for (const char* name :
       {"WORLD_SIZE", "LOCAL_WORLD_SIZE", "GROUP_WORLD_SIZE", "ROLE_WORLD_SIZE", "ROLE_NAME",
        "MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT",
        "TORCHELASTIC_MAX_RESTARTS", "TORCHELASTIC_ERROR_FILE", "LOCAL_SIZE", "CROSS_SIZE"}) {
    if (!launch.forced.contains(name)) environment.erase(name);
  }
  if (map.local_size(map.node_of(rank)) > 1) environment.try_emplace("OMP_NUM_THREADS", "1");
  // By XRUN_RUN_ID, the hooks tell this job's world from that of a torchrun inside a rank.
  if (!torchrun.run_id.empty()) {
    environment["TORCHELASTIC_RUN_ID"] = environment["XRUN_RUN_ID"] = torchrun.run_id;
  }
  const std::string local_rank = std::to_string(map.local_rank(rank));
  if (!torchrun.log_folder.empty()) {
    const std::string folder =
        fmt::format("{}/{}", attempt_folder(torchrun.log_folder, launch.attempt), local_rank);
    // The launcher makes it too, and reports a failure, but the rank may be quicker.
    std::error_code ignored;
    std::filesystem::create_directories(folder, ignored);
    environment.try_emplace("TORCHELASTIC_ERROR_FILE", folder + "/error.json");
  }
  for (std::string& word : process.argv) word = replace_all(word, "${local_rank}", local_rank);
}

}  // namespace xrun
