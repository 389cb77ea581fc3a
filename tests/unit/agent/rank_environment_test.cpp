#include "agent/rank_environment.hpp"
#include "scheduler_adapters/start/handed_variables.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

// Node 0 has ranks 0 to 2, and node 1 has rank 3.
struct Node {
  Environment agent;
  Launch launch{.directory = "/w", .nodes = {{"n1", "eth0", IpAddress::loopback()}, {"n2"}}};
  RankMap map{{0, 0, 0, 1}};
  Assignment assignment{.gpus = {NodeGpus::Source::cuda_visible_devices, {"1", "6"}}};

  std::optional<std::string> variable(int rank, const char* name) const {
    return lookup(RankEnvironment(agent, launch, map, assignment, "job", "socket").of(rank), name);
  }
};

}  // namespace

TEST_CASE_METHOD(Node, "every rank sees the whole grant, and GPUs are dealt round") {
  CHECK(variable(0, "XRUN_GPU") == "0");
  CHECK(variable(1, "XRUN_GPU") == "1");
  CHECK(variable(2, "XRUN_GPU") == "0");
  CHECK(variable(1, "CUDA_VISIBLE_DEVICES") == "1,6");
}

TEST_CASE_METHOD(Node, "an isolated rank sees only its own GPUs, numbered from 0") {
  launch.gpu_binding = GpuBinding::isolate;
  launch.gpus_per_rank = 2;
  assignment.gpus.tokens = {"a", "b", "c", "d"};
  CHECK(variable(1, "CUDA_VISIBLE_DEVICES") == "c,d");
  CHECK(variable(1, "XRUN_GPUS") == "0,1");
}

TEST_CASE_METHOD(Node, "an outer job's XRUN_GPU does not leak into a rank without a GPU") {
  launch.forwarded = {{"XRUN_GPU", "3"}, {"XRUN_RANK", "9"}};
  assignment.gpus = {};
  CHECK_FALSE(variable(1, "XRUN_GPU"));
  CHECK(variable(1, "XRUN_RANK") == "1");
}

TEST_CASE_METHOD(Node, "another account keeps its own home, unless -x forces ours") {
  agent = {{"USER", "b"}, {"HOME", "/b"}};
  launch.forwarded = {{"USER", "a"}, {"HOME", "/a"}};
  CHECK(variable(0, "HOME") == "/b");
  launch.forced = {{"HOME", "/a"}};
  CHECK(variable(0, "HOME") == "/a");
}

TEST_CASE_METHOD(Node, "what was changed on the way to the agent beats the launcher, but not -x") {
  agent = launch.forwarded = {{"SET", "ours"}, {"UNSET", "ours"}, {"FORCED", "ours"}};
  mark_as_handed_on(agent);
  agent["SET"] = agent["FORCED"] = "step's";
  agent.erase("UNSET");
  launch.forwarded["HIDDEN"] = launch.forced["FORCED"] = "ours";
  CHECK(variable(0, "SET") == "step's");
  CHECK_FALSE(variable(0, "UNSET"));
  CHECK(variable(0, "FORCED") == "ours");
  CHECK(variable(0, "HIDDEN") == "ours");
  CHECK_FALSE(variable(0, "XRUN_HANDED_ON"));
}

TEST_CASE_METHOD(Node, "Slurm's variables describe the rank, not the agent") {
  agent = {{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "2"}, {"SLURM_NTASKS_PER_NODE", "1"}};
  launch.scheduler = "slurm";
  CHECK(variable(2, "SLURM_PROCID") == "2");
  CHECK(variable(2, "SLURM_NTASKS") == "4");
  CHECK(variable(2, "SLURM_TASKS_PER_NODE") == "3,1");
  CHECK_FALSE(variable(2, "SLURM_NTASKS_PER_NODE"));
}
