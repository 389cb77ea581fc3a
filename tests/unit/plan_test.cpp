#include "launcher/gpu_plan.hpp"
#include "launcher/output_formatter.hpp"
#include "unit/catch.hpp"
#include "unit/plan_from.hpp"

using namespace xrun;
using Words = std::vector<std::string>;

namespace {

// The node of each rank, as letters.
std::string placed(const std::string& line) {
  const Plan plan = plan_from(line + " program");
  std::string nodes;
  for (int rank = 0; rank < plan.ranks.size(); ++rank) {
    nodes += plan.nodes[plan.ranks.node_of(rank)].name;
  }
  return nodes;
}

GpuPlan gpus_for(const std::string& line, const Environment& environment,
                 const std::vector<GpuFinding>& findings) {
  return plan_gpus(findings, plan_from(line, environment), options_from(line), environment);
}

GpuFinding grant(Words tokens) {
  return {{NodeGpus::Source::cuda_visible_devices, std::move(tokens)}};
}

}  // namespace

TEST_CASE("the program's arguments are never read as options") {
  const Options options = options_from("-n2 -x A=[1,2] -hostfile=f cut -v -d : -f 1 -- --help");
  CHECK(options.programs.at(0).ranks == 2);
  CHECK(options.programs.at(0).argv == Words{"cut", "-v", "-d", ":", "-f", "1", "--", "--help"});
  CHECK(options.exports == Words{"A=[1,2]"});
  CHECK(options.hostfile == "f");
  CHECK_FALSE(options.verbose);
}

TEST_CASE("a colon and a rank count begin another program") {
  const std::vector<Program> programs = options_from("-np 1 a x : -np 3 b : -n 2 c").programs;
  REQUIRE(programs.size() == 3);
  CHECK(programs[0].argv == Words{"a", "x"});
  CHECK(programs[1].ranks == 3);
  CHECK(programs[2].argv == Words{"c"});
}

TEST_CASE("bad usage is refused with its cause") {
  const std::pair<const char*, const char*> cases[] = {
      {"-np 2", "no program"},
      {"-np", "-np needs a value"},
      {"-np 0 a", "not '0'"},
      {"-np 2x a", "not '2x'"},
      {"-np 1000001 a", "1000000"},
      {"-npernode 2 a", "unknown option '-npernode'"},
      {"--verbose=1 a", "takes no value"},
      {"--map-by core a", "slot, node"},
      {"--grace soon a", "not 'soon'"},
      {"--port-range 9-3 a", "'9-3'"},
      {"-H a --hostfile f a", "not both"},
      {"a : -np 2 b", "each needs its own -np"},
      {"-np 1 a : -np 1 -x K b", "only -np may follow"},
      {"-np 1 a : -x K -np 1 b", "only -np may follow"},
      {"-np 1 a : -np 1", "no program"},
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
  CHECK(gpus_for("-H a:2,b:2 p", {}, findings).notices ==
        Words{"ranks share GPUs on a, b (2 ranks and 1 GPU on a)"});
  CHECK(gpus_for("-H a,b p", {}, findings).notices.empty());
  CHECK_THROWS_WITH(gpus_for("-H a,b --gpus-per-rank 2 p", {}, findings), Mentions("only 1 GPU"));
}

TEST_CASE("inside a step, GPUs that Slurm dropped are noticed") {
  const Environment step = {{"SLURM_JOB_ID", "7"},           {"SLURM_JOB_NODELIST", "n[1-2]"},
                            {"SLURM_STEP_ID", "0"},          {"SLURM_STEP_NODELIST", "n[1-2]"},
                            {"SLURM_TASKS_PER_NODE", "2,2"}, {"SLURM_STEP_TASKS_PER_NODE", "2,2"}};
  std::vector findings = {grant({"0"}), grant({"0", "1"})};
  for (GpuFinding& finding : findings) finding.slurm_holds = 2;
  CHECK_THROWS_WITH(gpus_for("p", step, findings), Mentions("n1 only 1 of the job's 2 GPUs"));
  CHECK(gpus_for("-N 1 p", step, findings).notices.size() == 1);
}

TEST_CASE("a writer who cuts into an unfinished line gets a line of its own") {
  OutputFormatter file;
  CHECK(file.format(0, "", "name? ") == "name? ");
  CHECK(file.format(0, "", "still me") == "still me");
  CHECK(file.format(1, "", "whole\n") == "\nwhole\n");
  CHECK(file.format(0, "", "\r10%") == "\r10%");
  CHECK(file.format(1, "", "\r20%") == "\r20%");
}

TEST_CASE("a prefix begins each line and each redraw, once") {
  OutputFormatter file;
  CHECK(file.format(0, "[0] ", "a\r\n\nb") == "[0] a\r\n[0] \n[0] b");
  CHECK(file.format(0, "[0] ", "c\rd\n") == "c\r[0] d\n");
}
