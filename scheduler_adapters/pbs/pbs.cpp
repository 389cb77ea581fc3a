// PBS Pro, OpenPBS and Torque.
#include "scheduler_adapters/interface/scheduler.hpp"
#include "scheduler_adapters/pbs/gpu_file.hpp"
#include "scheduler_adapters/pbs/tmrsh.hpp"

namespace xrun {
namespace {

class Pbs : public Scheduler {
 public:
  using Scheduler::Scheduler;

  // PBS Pro and OpenPBS set CUDA_VISIBLE_DEVICES in each task instead.
  std::vector<std::vector<std::string>> gpus_by_host(
      const std::vector<Host>& hosts, const Environment& environment) const override {
    return read_torque_gpus(hosts, environment);
  }
};

}  // namespace

const Scheduler& pbs_scheduler() {
  static constexpr std::string_view of_one_host[] = {"PBS_*"};
  static constexpr std::string_view of_the_job[] = {"PBS_ARRAY*", "PBS_JOBID", "PBS_JOBNAME",
                                                    "PBS_O_WORKDIR"};
  static const Pbs pbs(
      {.name = "pbs",
       .title = "PBS",
       .job_id_variable = "PBS_JOBID",
       .hostfile_variable = "PBS_NODEFILE",
       .task_variable = "PBS_TASKNUM",
       .host_variables = of_one_host,
       .job_variables = of_the_job,
       .starter = {
           .name = "pbs_tmrsh",
           .needs = "a PBS job; run xrun under qsub",
           .make = [](const StartContext& context) { return make_tmrsh_starter(pbs, context); },
           .find = find_tmrsh}});
  return pbs;
}

}  // namespace xrun
