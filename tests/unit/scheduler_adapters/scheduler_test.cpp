#include "scheduler_adapters/hosts/hostlist.hpp"
#include "scheduler_adapters/slurm/allocation.hpp"
#include "unit/catch.hpp"
#include "unit/scheduler_adapters/hosts/support.hpp"

namespace xrun {
namespace {

Allocation allocation_of(const Environment& environment) {
  return read_scheduler_allocation(environment).value_or(Allocation{});
}

std::string expanded(std::string_view list) { return join(expand_hostlist(list, "LIST"), " "); }

std::string components_of(const Environment& environment) {
  std::string text;
  for (const SlurmComponent& component : slurm_components(environment)) {
    text += fmt::format("{}({})", component.job_id, join(component.nodes, " "));
  }
  return text;
}

// The variables of `added` replace those of `base`.
Environment with(Environment base, Environment added) {
  added.merge(base);
  return added;
}

Environment slurm_job() {
  return {{"SLURM_JOB_ID", "41"},
          {"SLURM_JOB_NODELIST", "n[1-3]"},
          {"SLURM_TASKS_PER_NODE", "2(x2),1"}};
}

Environment step_on(const std::string& nodes, const std::string& tasks) {
  return {
      {"SLURM_STEP_ID", "0"}, {"SLURM_STEP_NODELIST", nodes}, {"SLURM_STEP_TASKS_PER_NODE", tasks}};
}

Environment heterogeneous_job() {
  return {{"SLURM_JOB_ID", "41"},
          {"SLURM_HET_SIZE", "2"},
          {"SLURM_JOB_ID_HET_GROUP_0", "41"},
          {"SLURM_JOB_NODELIST_HET_GROUP_0", "a"},
          {"SLURM_TASKS_PER_NODE_HET_GROUP_0", "1"},
          {"SLURM_JOB_ID_HET_GROUP_1", "42"},
          {"SLURM_JOB_NODELIST_HET_GROUP_1", "b[1-2]"},
          {"SLURM_TASKS_PER_NODE_HET_GROUP_1", "4(x2)"}};
}

TEST_CASE("job ids and blank variables are no allocation") {
  const Environment environment = {{"SLURM_JOB_ID", "1"}, {"JOB_ID", "2"},     {"PBS_JOBID", "3"},
                                   {"LSB_JOBID", "4"},    {"PE_HOSTFILE", ""}, {"LSB_HOSTS", " "}};
  CHECK(scheduler_name(detect_scheduler(environment)) == "none");
  CHECK_FALSE(read_scheduler_allocation(environment));
  CHECK(slurm_components(environment).empty());
}

TEST_CASE("each scheduler is detected, read and named") {
  const MemoryFile sge("a 2 all.q@a UNDEFINED\nb 1 all.q@b 0,0:0,1\nA 1 long.q@a <NULL>\n");
  const MemoryFile slots("a\nb\na\n");
  const auto described = [](const Environment& environment) {
    const Allocation allocation = allocation_of(environment);
    return fmt::format("{}, {}, {}", scheduler_name(detect_scheduler(environment)),
                       allocation.source, summary(allocation));
  };
  CHECK(described(slurm_job()) == "slurm, Slurm job 41, n1:2 n2:2 n3:1");
  CHECK(described({{"JOB_ID", "7"}, {"PE_HOSTFILE", sge.path()}}) == "sge, SGE job 7, a:3 b:1");
  CHECK(described({{"PBS_NODEFILE", slots.path()}}) == "pbs, the PBS job, a:2 b:1");
  CHECK(described({{"LSB_JOBID", "9"}, {"LSB_MCPU_HOSTS", "a 4 b 1 "}}) ==
        "lsf, LSF job 9, a:4 b:1");
  CHECK(described({{"LSB_DJOB_HOSTFILE", slots.path()}}) == "lsf, the LSF job, a:2 b:1");
  CHECK(described({{"LSB_HOSTS", "a a b"}}) == "lsf, the LSF job, a:2 b:1");
}

// Except for suffixes, these are the answers of Slurm 22.05.
TEST_CASE("hostlists expand as scontrol expands them") {
  CHECK(expanded("a[008-10]") == "a008 a009 a010");
  CHECK(expanded("a[1-03],b[9-10,2]") == "a1 a2 a3 b9 b10 b2");
  CHECK(expanded("a,,b a") == "a b a");
  CHECK(expanded("a[1-2][3-4]") == "a13 a14 a23 a24");
  CHECK(expanded("a[1-2]b[1-2]c[1-2]") ==
        "a1b1c1 a1b1c2 a2b1c1 a2b1c2 a1b2c1 a1b2c2 a2b2c1 a2b2c2");
  CHECK(expanded("a[1-2]-ib") == "a1-ib a2-ib");
}

TEST_CASE("a malformed or oversized hostlist is quoted with its origin") {
  const std::string list =
      GENERATE("a[", "a]", "a[1]]", "a[[1]]", "a[]", "a[1,,2]", "a[1-]", "a[-1]", "a[x]", "a[2-1]",
               "a[1-2-3]", ",", "-a", "a[0-1000000]", "a[1-99999999999]", "a[1-9999]b[1-9999]",
               "a[1-600000],b[1-600000]", "a[0-99999999999999999999]");
  CHECK_THAT(refusal([&] { expanded(list); }), Mentions("LIST: ") && Mentions(quote(list)));
}

TEST_CASE("malformed or oversized task counts are refused") {
  const std::string tasks =
      GENERATE("2(x", "2(x)", "2(x3", "2(3)", "(x3)", "2(x0),1(x3)", "1,,1", "-1(x3)", "1(x2)",
               "1(x4)", "1(x99999999999)", "1(x1000000),1(x1000000)", "0(x3)");
  CHECK_THAT(refusal([&] {
               allocation_of(with(slurm_job(), {{"SLURM_TASKS_PER_NODE", tasks}}));
             }),
             Mentions("SLURM_TASKS_PER_NODE"));
}

TEST_CASE("a step narrows the allocation but not the components") {
  const Environment environment = with(slurm_job(), step_on("n[2-3]", "1(x2)"));
  CHECK(inside_slurm_step(environment));
  CHECK(summary(allocation_of(environment)) == "n2:1 n3:1");
  CHECK(components_of(environment) == "41(n1 n2 n3)");
}

TEST_CASE("special steps and inherited step variables are no step") {
  const Environment other = GENERATE(
      Environment{{"SLURM_STEP_ID", "4294967290"}}, Environment{{"SLURM_STEP_ID", "4294967292"}},
      Environment{{"SLURM_STEP_ID", "-5"}}, Environment{{"SLURM_STEP_NODELIST", "elsewhere"}},
      Environment{{"ENVIRONMENT", "BATCH"}});
  const Environment environment = with(with(slurm_job(), step_on("n1", "1")), other);
  CHECK_FALSE(inside_slurm_step(environment));
  CHECK(summary(allocation_of(environment)) == "n1:2 n2:2 n3:1");
}

TEST_CASE("a step of a batch job is a step, with or without --preserve-env") {
  const Environment sign =
      GENERATE(Environment{{"SLURM_TASKS_PER_NODE", "1"}}, Environment{{"SLURM_UMASK", "0022"}});
  const Environment batch = with(slurm_job(), {{"ENVIRONMENT", "BATCH"}});
  CHECK(inside_slurm_step(with(with(batch, step_on("n1", "1")), sign)));
}

TEST_CASE("heterogeneous jobs") {
  CHECK(summary(allocation_of(heterogeneous_job())) == "a:1 b1:4 b2:4");
  CHECK(components_of(heterogeneous_job()) == "41(a)42(b1 b2)");

  const Environment in_step =
      with(with(heterogeneous_job(), step_on("b2", "3")), {{"SLURM_JOB_NODELIST", "b2"}});
  CHECK(summary(allocation_of(in_step)) == "b2:3");
  CHECK(components_of(in_step) == "41(a)42(b1 b2)");

  const Environment submitted_from_it =
      with(with(heterogeneous_job(), slurm_job()), {{"SLURM_JOB_ID", "50"}});
  CHECK(components_of(submitted_from_it) == "50(n1 n2 n3)");
}

}  // namespace
}  // namespace xrun
