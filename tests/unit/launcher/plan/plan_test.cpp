#include "launcher/plan/gpu_plan.hpp"
#include "unit/catch.hpp"
#include "unit/launcher/plan_from.hpp"

using namespace xrun;
using Words = std::vector<std::string>;

namespace {

// The node of each rank, as letters.
std::string letters_of(const Plan& plan) {
  std::string nodes;
  for (int rank = 0; rank < plan.ranks.size(); ++rank) {
    nodes += plan.nodes[plan.ranks.node_of(rank)].name;
  }
  return nodes;
}

std::string placed(const std::string& line, const Environment& environment = {}) {
  return letters_of(plan_from(line + " program", environment));
}

GpuPlan gpus_for(const std::string& line, const Environment& environment,
                 const std::vector<GpuFinding>& findings) {
  return plan_gpus(findings, plan_from(line, environment), options_from(line), environment);
}

GpuFinding grant(Words tokens) {
  return {{NodeGpus::Source::cuda_visible_devices, std::move(tokens)}};
}

}  // namespace

TEST_CASE("what cannot be planned is refused with its cause") {
  const std::pair<const char*, const char*> cases[] = {
      {"-np 2 --stdin 2 a", "only 2 ranks"},
      {"-x =1 a", "NAME=VALUE"},
      {"-np 9 -H a:4,b:4 a", "9 ranks asked for, but -H has only 8 slots"},
      {"-np 5 -N 2 -H a:4,b:4 a", "makes only 4"},
      {"-N 3 -H a:4,b:2 a", "3 ranks on b"},
      {"-H a[1-2000]:1000 a", "2000000 ranks are over the limit"}};
  for (const auto& [line, cause] : cases) CHECK_THROWS_WITH(plan_from(line), Mentions(cause));
}

TEST_CASE("ranks fill hosts in order or go round them") {
  CHECK(placed("-H a:3,b:1,c:2") == "aaabcc");
  CHECK(placed("-H a:3,b:1,c:2 -np 4") == "aaab");
  CHECK(placed("-H a:3,b:1,c:2 --map-by node") == "abcaca");
  CHECK(placed("-H a:3,b:3 -N 2") == "aabb");
  CHECK(placed("-H a:1,b:2 -np 6 --oversubscribe") == "aaabbb");
  CHECK(plan_from("program").ranks.size() == 1);
  CHECK(plan_from("-np 500 program").ranks.local_size(0) == 500);
}

TEST_CASE("mpirun's and Hydra's flags place ranks as they do there") {
  CHECK(placed("-c 3 --host a,a,b") == "aab");
  CHECK(placed("--n 3 --H a:2,b:2 -bynode") == "aba");
  CHECK(placed("-H a,b -npernode 2") == "aabb");
  CHECK(placed("-H a:4,b:4 --map-by PPR:1:node:PE=2") == "ab");
  CHECK(placed("-H a:2,b:2 --map-by socket") == "aabb");
  CHECK(placed("-H a,b -c4 --map-by node:OVERSUBSCRIBE") == "abab");
  CHECK(placed("-hosts a:2,b -n 7") == "aabaaba");
  CHECK(placed("-hosts a,b -ppn 2 -n 6") == "aabbaa");
  CHECK(placed("--num-proc 2 --hosts a:2,b:2 --mpi-args=--bynode") == "ab");
  CHECK(placed("-H a:2,b:2 -mca rmaps_base_mapping_policy node") == "abab");
}

TEST_CASE("a host with no count takes what -np or -N needs") {
  CHECK(placed("-H a,b") == "ab");
  CHECK(placed("-H a,b,c -np 2") == "ab");
  CHECK(placed("-H a,b -np 5") == "aaabb");
  CHECK(placed("-H a,b -np 4 --map-by node") == "abab");
  CHECK(placed("-H a:2,b -np 6") == "aabbbb");
  CHECK(placed("-H a,b -N 3") == "aaabbb");
  CHECK(plan_from("-H a,b -np 5 p").allocation.hosts[0].slots == 3);
  CHECK_THROWS_WITH(placed("-H a,a,b -np 4"), Mentions("only 3 slots"));
  CHECK_THROWS_WITH(placed("-H a:1,b -N 2"), Mentions("2 ranks on a"));

  const Environment job = {{"SLURM_JOB_NODELIST", "a,b"}, {"SLURM_TASKS_PER_NODE", "5,1"}};
  CHECK(placed("-H a,b -np 6", job) == "aaaaab");
  CHECK(placed("-H a,b -np 2", job) == "ab");
}

TEST_CASE("a job's GPUs stand for the tasks that it did not ask for") {
  Environment job = {{"SLURM_JOB_NODELIST", "a,b"}, {"SLURM_TASKS_PER_NODE", "1(x2)"}};
  CHECK(placed("-N 4", job) == "aaaabbbb");
  CHECK_THROWS_WITH(placed("-np 8", job), Mentions("only 2 slots"));
  job["SLURM_TASKS_PER_NODE"] = "2(x2)";
  CHECK_THROWS_WITH(placed("-N 4", job), Mentions("only 2 slots"));

  const auto [name, value] =
      GENERATE(std::pair("SLURM_GPUS_ON_NODE", "4"), std::pair("SLURM_GPUS_PER_NODE", "a100:4"),
               std::pair("CUDA_VISIBLE_DEVICES", "0,1,2,3"));
  job[name] = value;
  CHECK(placed("", job) == "aabb");
  CHECK(placed("-N 4", job) == "aaaabbbb");
  CHECK(placed("-np 6", job) == "aaabbb");
  CHECK_THROWS_WITH(placed("-np 9", job), Mentions("only 4 slots"));
  CHECK_THROWS_WITH(placed("-N 4 --gpus-per-rank 2", job), Mentions("only 2 slots"));
}

TEST_CASE("each program can have its own hosts") {
  CHECK(placed("-np 1 -host a p : -np 3 -host b,c") == "abbc");
  CHECK(placed("-H a:2 p : -host b:1,a:1") == "aaba");
  CHECK(placed("-np 1 -host a p : -np 1 -host b q : -np 2") == "abaa");
  CHECK(placed("-ppn 2 -hosts a,b -n 3 p : -ppn 2 -hosts c -n 2") == "aabcc");
  const Environment job = {{"SLURM_JOB_NODELIST", "a,b"}, {"SLURM_TASKS_PER_NODE", "2,2"}};
  CHECK(placed("-np 3 p : -np 1 -host a", job) == "abba");
  const Plan plan = plan_from("-H a:2 p : -host b:3 q");
  CHECK(plan.launch.programs.at(0).ranks == 2);
  CHECK(plan.launch.programs.at(1).ranks == 3);
}

TEST_CASE("a layout by units follows what each host says that it has") {
  int asked = 0;
  const auto placed_on_sockets = [&](const std::string& line) {
    asked = 0;
    const auto survey = [&](const std::vector<Host>& hosts, CpuUnit unit) {
      CHECK(unit == CpuUnit::socket);
      asked = static_cast<int>(hosts.size());
      std::vector<int> sockets = {2, 1, 4};
      sockets.resize(hosts.size());
      return sockets;
    };
    return letters_of(make_plan(options_from(line + " p"), {}, survey));
  };
  CHECK(placed_on_sockets("-H a,b,c -npersocket 1") == "aabcccc");
  CHECK(placed_on_sockets("-H a,b -npersocket 2 --rank-by node") == "ababaa");
  CHECK(placed_on_sockets("-H a:4,b:4 -np 6 --map-by socket:span") == "aabaab");
  CHECK(placed_on_sockets("-H a,b,c -npersocket 2 -np 4") == "aaaa");
  CHECK(asked == 2);
  CHECK(placed_on_sockets("-H a -npersocket 2 -np 4") == "aaaa");
  CHECK(asked == 0);
  CHECK_THROWS_WITH(placed_on_sockets("-H a,b -npersocket 2 -np 7"),
                    Mentions("ppr:2:socket on 2 hosts from -H makes only 6"));

  const Plan guessed = plan_from("-H a,b -npersocket 2 -np 8 p");
  CHECK(letters_of(guessed) == "aaaabbbb");
  CHECK_THAT(guessed.remarks.at(0), Mentions("assumes that each host has 2 sockets"));
}

TEST_CASE("under a scheduler, GPUs that nobody granted are refused") {
  const Environment job = {
      {"LSB_JOBID", "1"}, {"LSB_MCPU_HOSTS", "localhost 2 b 2"}, {"CUDA_VISIBLE_DEVICES", "1,6"}};
  const GpuFinding ungranted{{NodeGpus::Source::driver, {"0", "1", "2"}}};
  const std::vector findings = {ungranted, ungranted};
  CHECK_THROWS_WITH(gpus_for("p", job, findings), Mentions("on b ") && Mentions("--use-all-gpus"));

  const GpuPlan allowed = gpus_for("--use-all-gpus p", job, findings);
  CHECK(allowed.nodes[0].tokens == Words{"1", "6"});
  CHECK(allowed.nodes[1].tokens == Words{"0", "1", "2"});
  CHECK(gpus_for("-x CUDA_VISIBLE_DEVICES p", job, findings).nodes[1].tokens == Words{"1", "6"});
  CHECK(gpus_for("--gpu-bind none p", job, findings).nodes[1].tokens.empty());
  CHECK(gpus_for("p", job, {ungranted, {}}).nodes[1].tokens.empty());
}

TEST_CASE("sharing GPUs gives one notice, and asking for too many is refused") {
  const std::vector findings = {grant({"0"}), grant({"0"})};
  const std::vector<Diagnostic> notices = gpus_for("-H a:2,b:2 p", {}, findings).notices;
  REQUIRE(notices.size() == 1);
  CHECK(notices[0].text == "ranks share GPUs on a, b (2 ranks and 1 GPU on a)");
  CHECK(notices[0].cause == Cause::gpus_shared);
  CHECK(gpus_for("-H a,b p", {}, findings).notices.empty());
  CHECK_THROWS_WITH(gpus_for("-H a,b --gpus-per-rank 2 p", {}, findings), Mentions("only 1 GPU"));
}

TEST_CASE("inside a step, GPUs that Slurm dropped are noticed") {
  const Environment step = {{"SLURM_JOB_ID", "7"},           {"SLURM_JOB_NODELIST", "n[1-2]"},
                            {"SLURM_STEP_ID", "0"},          {"SLURM_STEP_NODELIST", "n[1-2]"},
                            {"SLURM_TASKS_PER_NODE", "2,2"}, {"SLURM_STEP_TASKS_PER_NODE", "2,2"}};
  std::vector findings = {grant({"0"}), grant({"0", "1"})};
  for (GpuFinding& finding : findings) finding.job_holds = 2;
  CHECK_THROWS_WITH(gpus_for("p", step, findings), Mentions("n1 only 1 of the job's 2 GPUs"));
  CHECK_THAT(gpus_for("-N 1 p", step, findings).notices.at(0).text, Mentions("n1 only 1"));
}

TEST_CASE("granted GPUs that no rank gets are remarked on, with what would use them") {
  const auto notices = [](const std::string& line, const char* tasks) {
    const Environment job = {{"SLURM_JOB_NODELIST", "n[1-2]"}, {"SLURM_TASKS_PER_NODE", tasks}};
    const GpuFinding four = grant({"0", "1", "2", "3"});
    Words texts;
    for (const Diagnostic& notice : gpus_for(line, job, {four, four}).notices)
      texts.push_back(notice.text);
    return join(texts, "\n");
  };
  CHECK(notices("p", "1,1") ==
        "granted GPUs are left unused on n1, n2 (ranks get 1 of 4 on n1); ask Slurm for "
        "--ntasks-per-node=4 or give -N 4, or give --gpus-per-rank 4 if a rank uses several, or "
        "ask for fewer "
        "GPUs");
  CHECK(notices("-np 7 p", "4,4") ==
        "granted GPUs are left unused on n2 (ranks get 3 of 4); start 4 ranks there, or ask for "
        "fewer GPUs");
  CHECK_THAT(notices("--gpus-per-rank 2 p", "1,1"), Mentions("--ntasks-per-node=2"));
  CHECK(notices("p", "4,4").empty());
  CHECK(notices("--gpus-per-rank 4 p", "1,1").empty());
  CHECK(notices("--gpu-bind none p", "1,1").empty());
  CHECK(notices("-x CUDA_VISIBLE_DEVICES=0 p", "1,1").empty());
  CHECK(gpus_for("-H a p", {}, {grant({"0", "1"})}).notices.empty());
}

TEST_CASE("another vendor's list does not displace the GPUs that NVML found") {
  const Environment job = {
      {"LSB_JOBID", "1"}, {"LSB_MCPU_HOSTS", "localhost 2"}, {"ZE_AFFINITY_MASK", "5"}};
  const GpuFinding nvidia{{NodeGpus::Source::driver, {"0", "1"}}};
  for (const char* line : {"p", "-x ZE_AFFINITY_MASK p"}) {
    CHECK(gpus_for(line, job, {nvidia}).nodes[0].tokens == Words{"0", "1"});
    CHECK(gpus_for(line, job, {GpuFinding{}}).nodes[0].tokens == Words{"5"});
  }
}

TEST_CASE("the name of many scattered ranks stays short") {
  std::vector<int> even;
  for (int rank = 0; rank < 10'000; rank += 2) even.push_back(rank);
  const std::string name = plan_from("-H a:10000 program").name_ranks(even);
  CHECK(name.starts_with("ranks 0,2,4,"));
  CHECK(name.ends_with(",... (5000 in all) on a"));
  CHECK(name.size() < 250);
}
