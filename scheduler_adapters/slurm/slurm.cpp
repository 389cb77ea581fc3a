#include <fmt/core.h>

#include "common/error.hpp"
#include "common/os/process.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/interface/scheduler.hpp"
#include "scheduler_adapters/slurm/allocation.hpp"
#include "scheduler_adapters/slurm/ending.hpp"
#include "scheduler_adapters/slurm/extra_launchers.hpp"
#include "scheduler_adapters/slurm/listing.hpp"
#include "scheduler_adapters/slurm/srun_starter.hpp"
#include "scheduler_adapters/slurm/standing.hpp"
#include "scheduler_adapters/slurm/variables.hpp"

namespace xrun {
namespace {

class Slurm : public Scheduler {
 public:
  using Scheduler::Scheduler;

  bool has_allocation(const Environment& environment) const override {
    return has_slurm_allocation(environment);
  }

  Allocation read_allocation(const Environment& environment) const override {
    SlurmAllocation allocation = read_slurm_allocation(environment);
    const std::string job = describe_job(allocation.job_id);
    return {std::move(allocation.hosts), allocation.is_step ? "this step of " + job : job};
  }

  bool is_inside_step(const Environment& environment) const override {
    return inside_slurm_step(environment);
  }

  std::optional<SchedulerEnding> ask_why_job_ends(const Environment& environment) const override {
    return ask_why_slurm_ends_job(environment);
  }

  bool may_know_job(std::string_view name, const Environment& environment) const override {
    return split_slurm_job_name(name) && find_in_path("squeue", environment);
  }

  std::optional<ListedJob> look_up_job(std::string_view name,
                                       const Environment& environment) const override {
    return look_up_slurm_job(name, environment);
  }

  StartCommand command_inside(const ListedJob& job, const std::string& host,
                              const std::vector<std::string>& argv,
                              const Environment& environment) const override {
    return step_beside_job(job, host, argv, environment);
  }

  std::optional<WallTime> limit_at_start(const Environment& environment) const override {
    return slurm_limit_at_start(environment);
  }

  JobStanding ask_for_standing(const Environment& environment) const override {
    return ask_slurm_for_standing(environment);
  }

  std::string requeue(const JobStanding& standing, const Environment& environment) const override {
    requeue_slurm_job(standing, environment);
    return "";
  }

  // srun starts the agent on this host too, so that all agents are tasks of one step.
  std::vector<Route> choose_routes(const std::vector<Host>& hosts, std::vector<Route> routes,
                                   bool insisted, const Environment& environment) const override {
    // A batch script or a one-node step already holds all that the job has on its node.
    const bool holds_node = inside_slurm_step(environment)
                                ? lookup(environment, "SLURM_STEP_NUM_NODES") == "1"
                                : !insisted;
    const std::string own_name = lookup(environment, traits.host_name_variable).value_or("");
    if (hosts.size() == 1 && holds_node && same_host(hosts[0].name, own_name))
      return {Route::local};

    HostIndex allocated;
    for (const SlurmComponent& component : slurm_components(environment)) {
      for (const std::string& node : component.nodes) allocated.add(node);
    }
    std::map<size_t, size_t> host_of_node;
    for (size_t i = 0; i < hosts.size(); ++i) {
      routes[i] = route_to(hosts[i], routes[i], allocated, insisted);
      if (routes[i] != Route::scheduler) continue;
      const auto [first, is_new] = host_of_node.emplace(allocated.find(hosts[i].name).value(), i);
      if (is_new) continue;
      refuse_input(
          "{} and {} are one Slurm node, on which srun starts one agent; use one name for it",
          quote(hosts[first->second].name), quote(hosts[i].name));
    }
    return routes;
  }

  std::optional<ExtraLaunchers> find_extra_launchers(
      const Environment& environment) const override {
    return find_launchers_in_step(environment);
  }

  // With Flags=no_gpu_env in gres.conf, nothing else says so.
  bool task_has_gpus(const Environment& environment) const override {
    return environment.contains("SLURM_STEP_GPUS");
  }

  bool is_host_variable(std::string_view name, const Environment& environment) const override {
    // Each step gets access to a Slingshot network anew, and each node has its own.
    if (name.starts_with("SLINGSHOT_")) return is_task(environment);
    return Scheduler::is_host_variable(name, environment) &&
           !is_hidden_job_setting(name, environment);
  }

  void describe_node(const RankMap& map, int node, const std::vector<std::string>& hosts,
                     Environment& environment) const override {
    describe_ranks_as_step(map, node, hosts, environment);
  }

  void describe_rank(int rank, int local_rank, Environment& environment) const override {
    environment["SLURM_PROCID"] = std::to_string(rank);
    environment["SLURM_LOCALID"] = std::to_string(local_rank);
  }

  std::string advice_on_slots(int slots_per_host) const override {
    return fmt::format("ask Slurm for --ntasks-per-node={}", slots_per_host);
  }

  std::string advice_on_leaving_step() const override { return std::string(advice_inside_step); }
};

}  // namespace

const Scheduler& slurm_scheduler() {
  static constexpr std::string_view of_one_host[] = {"SLURM_*", "SLURMD_*", "SRUN_*"};
  static const Slurm slurm(
      {.name = "slurm",
       .title = "Slurm",
       .job_id_variable = "SLURM_JOB_ID",
       .host_name_variable = "SLURMD_NODENAME",
       .task_variable = "SLURM_JOB_ID",
       .host_variables = of_one_host,
       .starter = {.name = "srun",
                   .needs = "a Slurm allocation; run xrun under sbatch or salloc",
                   .make = make_srun_starter,
                   .open_files_per_host = 1},
       .time_limit = {.is_read = true, .may_change = true, .rerun_variable = "SLURM_RESTART_COUNT"},
       .tells_why_job_ends = true,
       .is_known_to_frameworks = true});
  return slurm;
}

}  // namespace xrun
