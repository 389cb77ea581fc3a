// PBS Pro, OpenPBS and Torque.
#include "scheduler_adapters/interface/scheduler.hpp"

namespace xrun {

const Scheduler& pbs_scheduler() {
  static constexpr std::string_view of_one_host[] = {"PBS_*"};
  static constexpr std::string_view of_the_job[] = {"PBS_ARRAY*", "PBS_JOBID", "PBS_JOBNAME",
                                                    "PBS_O_WORKDIR"};
  static const Scheduler pbs({.name = "pbs",
                              .title = "PBS",
                              .job_id_variable = "PBS_JOBID",
                              .hostfile_variable = "PBS_NODEFILE",
                              .host_variables = of_one_host,
                              .job_variables = of_the_job});
  return pbs;
}

}  // namespace xrun
