#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <list>

#include "scheduler_adapters/gpu_grant.hpp"
#include "scheduler_adapters/host_variables.hpp"
#include "scheduler_adapters/hosts/folded_hosts.hpp"
#include "scheduler_adapters/hosts/host_index.hpp"
#include "scheduler_adapters/hosts/hostlist.hpp"
#include "scheduler_adapters/route.hpp"
#include "scheduler_adapters/slurm/srun.hpp"
#include "unit/catch.hpp"

using namespace xrun;
using Words = std::vector<std::string>;

namespace {

Environment batch_job() {
  return {{"SLURM_JOB_ID", "7"},
          {"SLURM_JOB_NODELIST", "n[1-3]"},
          {"SLURM_TASKS_PER_NODE", "2(x3)"},
          {"SLURMD_NODENAME", "n1"},
          {"SLURM_GPUS_PER_TASK", "1"},
          {"CUDA_VISIBLE_DEVICES", "0,1"}};
}

std::vector<Route> routes_for(const std::vector<Host>& hosts, const Environment& environment,
                              StartMethod method = StartMethod::automatic) {
  return choose_routes(hosts, method, environment,
                       [](const Host& host) { return host.name == "n1"; });
}

bool has(const SlurmStep& step, const std::string& word) {
  return std::count(step.command.argv.begin(), step.command.argv.end(), word) == 1;
}

Words granted(const Environment& environment) { return read_gpu_grant(environment)->tokens; }

}  // namespace

TEST_CASE("CUDA_VISIBLE_DEVICES is kept as tokens, up to the first that CUDA would reject") {
  const auto tokens = [](const char* value) { return granted({{"CUDA_VISIBLE_DEVICES", value}}); };
  CHECK(tokens("1,6") == Words{"1", "6"});
  CHECK(tokens("GPU-8932f937, MIG-GPU-89/1/2") == Words{"GPU-8932f937", "MIG-GPU-89/1/2"});
  CHECK(tokens("0,-1,2") == Words{"0"});
  CHECK(tokens("").empty());
  CHECK(tokens("NoDevFiles").empty());
  CHECK_FALSE(read_gpu_grant({}));
}

TEST_CASE("SGE's ids count only when CUDA_VISIBLE_DEVICES is unset") {
  CHECK(granted({{"SGE_HGR_gpu", "gpu1 gpu3"}}) == Words{"1", "3"});
  CHECK(granted({{"SGE_HGR_GPUS", "0 12"}, {"SGE_HGR_gpu_mem", "8G"}}) == Words{"0", "12"});
  CHECK(granted({{"SGE_HGR_gpu", "GPU-8932f937-d72c"}}) == Words{"GPU-8932f937-d72c"});
  CHECK(granted({{"SGE_HGR_gpu", "gpu1"}, {"CUDA_VISIBLE_DEVICES", "2"}}) == Words{"2"});
  CHECK_THROWS_WITH(granted({{"SGE_HGR_gpu", "left"}}), Mentions("SGE_HGR_gpu holds 'left'"));
}

TEST_CASE("an amount from SGE counts GPUs and names none") {
  const Environment counted = {{"SGE_HGR_gpu", "2.000000"}, {"SGE_HGR_GPU_MEM", "8.000000"}};
  CHECK_FALSE(read_gpu_grant(counted));
  CHECK(read_sge_gpu_count(counted) == 2);
  CHECK_FALSE(read_gpu_grant({{"SGE_HGR_gpu", "0.500000"}}));
  CHECK_FALSE(read_sge_gpu_count({{"SGE_HGR_gpu", "2"}}));
  CHECK(granted({{"SGE_HGR_gpu", "2"}, {"SGE_HGR_gpu_ram", "8589934592.000000"}}) == Words{"2"});
}

TEST_CASE("AMD's and Intel's lists are grants too") {
  using enum NodeGpus::Source;
  const auto source = [](const Environment& given) { return read_gpu_grant(given)->source; };
  for (const char* name :
       {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK", "GPU_DEVICE_ORDINAL"}) {
    CHECK(granted({{name, "2,3"}}) == Words{"2", "3"});
    CHECK(granted({{name, "2,3"}, {"CUDA_VISIBLE_DEVICES", ""}}).empty());
    CHECK_FALSE(read_gpu_grant({{name, ""}}));
    CHECK(without_host_variables({{name, "2,3"}}).empty());
  }
  CHECK(granted({{"ROCR_VISIBLE_DEVICES", "2,3"}, {"HIP_VISIBLE_DEVICES", "1"}}) == Words{"1"});
  CHECK_FALSE(read_gpu_grant({{"ZE_AFFINITY_MASK", "0,1.0"}}));
  CHECK(source({{"ROCR_VISIBLE_DEVICES", "1,3"}, {"SGE_HGR_gpu", "1 3"}}) == rocr_visible_devices);
  CHECK(source({{"ZE_AFFINITY_MASK", "0"}, {"SGE_HGR_gpu", "1 3"}}) == scheduler);
}

TEST_CASE("what belongs to one host is not forwarded") {
  const Environment kept = {{"PATH", "/bin"}, {"QUEUE", "mine"}, {"SLURM_CPUS_PER_TASK", "4"}};
  Environment all = {{"TMPDIR", "/t"},  {"CUDA_VISIBLE_DEVICES", "1"}, {"SLURM_PROCID", "0"},
                     {"DISPLAY", ":0"}, {"SGE_HGR_gpu", "gpu1"},       {"PMIX_RANK", "3"}};
  all.insert(kept.begin(), kept.end());
  CHECK(without_host_variables(all) == kept);
}

TEST_CASE("a short name matches its qualified form, but domains and addresses differ") {
  CHECK(same_host("N1", "n1.example"));
  CHECK_FALSE(same_host("n1.a.example", "n1.b.example"));
  CHECK_FALSE(same_host("10", "10.0.0.1"));
}

TEST_CASE("routes follow the scheduler, and hosts outside its allocation get ssh") {
  using enum Route;
  CHECK(routes_for({{"n1"}, {"n2"}}, {}) == std::vector{local, ssh});
  CHECK(routes_for({{"n1"}, {"n2"}, {"x"}}, batch_job()) == std::vector{srun, srun, ssh});
  CHECK(routes_for({{"n1"}}, batch_job()) == std::vector{local});
  CHECK(routes_for({{"n2"}}, batch_job()) == std::vector{srun});
  CHECK_THROWS_WITH(routes_for({{"x"}}, batch_job(), StartMethod::slurm), Mentions("not in this"));
  CHECK_THROWS_WITH(routes_for({{"x"}}, {}, StartMethod::sge), Mentions("qsub"));
}

TEST_CASE("GPU counts are read from scontrol in its several spellings") {
  const GpuCounts counts = parse_job_gpus(
      "   NumNodes=5 NumCPUs=5\n   JOB_GRES=gpu:9\n"
      "     Nodes=n1 CPU_IDs=0-1,4 Mem=0 GRES=gpu:3(IDX:0-2)\n"
      "     Nodes=n[2-3] CPU_IDs=0 Mem=0 GRES=mps:50(IDX:0),gpu:a100:2(IDX:0,3)\n"
      "     Nodes=n4 CPU_IDs=0 Mem=0 GRES_IDX=gpu(IDX:1-2)\n"
      "     Nodes=n5 CPU_IDs=0 Mem=0 GRES=\n",
      "7");
  CHECK(counts == GpuCounts{{"n1", 3}, {"n2", 2}, {"n3", 2}, {"n4", 2}, {"n5", 0}});
}

TEST_CASE("an array's other tasks are not counted, but a heterogeneous job's components are") {
  const auto record = [](const std::string& ids, const std::string& node) {
    return "JobId=" + ids + " JobName=a\n     Nodes=" + node + " Mem=0 GRES=gpu:2(IDX:0-1)\n\n";
  };
  const std::string array = record("70 ArrayJobId=7 ArrayTaskId=0", "n[1-2]") +
                            record("7 ArrayJobId=7 ArrayTaskId=2", "n1") +
                            record("71 ArrayJobId=7 ArrayTaskId=1", "n1");
  CHECK(parse_job_gpus(array, "7") == GpuCounts{{"n1", 2}});
  const std::string components = record("7 HetJobId=7", "n1") + record("8 HetJobId=7", "n2");
  CHECK(parse_job_gpus(components, "7") == GpuCounts{{"n1", 2}, {"n2", 2}});
}

TEST_CASE("requests that may be another job's go to the ranks and not to srun") {
  const std::string name =
      GENERATE("SLURM_MEM_PER_CPU", "SLURM_MEM_PER_GPU", "SLURM_MEM_PER_NODE_HET_GROUP_1",
               "SLURM_GPUS", "SLURM_GPUS_PER_NODE", "SLURM_CPUS_PER_GPU", "SLURM_THREADS_PER_CORE");
  Environment job = batch_job();
  job[name] = "2";
  CHECK_FALSE(plan_slurm_steps({{"n1"}}, {0}, {}, "/a", job)[0].command.environment.contains(name));
  CHECK_FALSE(plan_signal_step(job, {})->environment.contains(name));
  CHECK(without_host_variables(job).contains(name));
  CHECK(without_host_variables({{"SLURM_GPUS_ON_NODE", "2"}}).empty());
}

TEST_CASE("one srun asks for the GPUs of the nodes in use, without the batch node's settings") {
  const auto steps = plan_slurm_steps(
      {{"n3"}, {"n1"}}, {0, 1}, {GpuCounts{{"n1", 2}, {"n2", 4}, {"n3", 1}}}, "/a", batch_job());
  REQUIRE(steps.size() == 1);
  CHECK(has(steps[0], "--gpus=3"));
  CHECK(has(steps[0], "--nodelist=n1,n3"));
  CHECK_FALSE(has(steps[0], "--overlap"));
  CHECK(steps[0].nodes == std::vector{1, 0});
  CHECK_FALSE(steps[0].command.environment.contains("SLURM_GPUS_PER_TASK"));
  CHECK_FALSE(steps[0].command.environment.contains("CUDA_VISIBLE_DEVICES"));
}

TEST_CASE("a newer Slurm is asked for an external launcher's step, with no count of GPUs") {
  const SlurmFacts slurm{GpuCounts{{"n1", 2}, {"n2", 4}}, true};
  const auto steps = plan_slurm_steps({{"n1"}, {"n2"}}, {0, 1}, slurm, "/a", batch_job());
  REQUIRE(steps.size() == 1);
  CHECK(has(steps[0], "--external-launcher"));
  CHECK_FALSE(has(steps[0], "--gpus=6"));
}

TEST_CASE("each watch hears of its own child, and leaves a stranger's alone") {
  const auto child_exiting_with = [](int code) {
    const pid_t pid = fork();
    if (pid == 0) _exit(code);
    return pid;
  };
  const EventLoop loop;
  std::list<ChildWatch> watches;
  watches.emplace_back(loop);
  const pid_t stranger = GENERATE(false, true) ? child_exiting_with(99) : 0;
  constexpr int children = 5;
  int heard = 0;
  for (int code = 0; code < children; ++code) {
    watches.emplace_back(loop).await(child_exiting_with(code), [&, code](int status) {
      CHECK(WEXITSTATUS(status) == code);
      if (++heard == children) loop.stop();
    });
  }
  loop.run();
  if (stranger != 0) CHECK(waitpid(stranger, nullptr, 0) == stranger);
}

TEST_CASE("a list of hosts too long for one argument is folded as Slurm reads it") {
  CHECK(hosts_as_one_word({"n1", "n2"}) == "n1,n2");
  const std::string folded = "gpu[000001-009000,009002-012500]";
  CHECK(hosts_as_one_word(expand_hostlist(folded, "the test")) == folded);
}
