#include "scheduler_adapters/slurm/allocation.hpp"
#include "scheduler_adapters/schedulers.hpp"
#include "unit/catch.hpp"
#include "unit/scheduler_adapters/hosts/support.hpp"
#include "unit/scheduler_adapters/slurm/jobs.hpp"

using namespace xrun;

namespace {

Allocation allocation_of(const Environment& environment) {
  return read_scheduler_allocation(environment).value_or(Allocation{});
}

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

}  // namespace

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
