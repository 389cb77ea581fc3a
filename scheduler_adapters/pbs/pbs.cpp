// PBS Pro, OpenPBS and Torque: PBS_NODEFILE names a host once for each of its slots.
#include "scheduler_adapters/hosts/line_reader.hpp"
#include "scheduler_adapters/interface/scheduler.hpp"

namespace xrun {
namespace {

Variable node_file(const Environment& environment) {
  return first_variable(environment, {"PBS_NODEFILE"});
}

bool has_pbs_allocation(const Environment& environment) { return bool(node_file(environment)); }

Allocation read_pbs_allocation(const Environment& environment) {
  const Variable file = node_file(environment);
  return {read_host_lines(file.name, file.value, add_one_slot),
          describe_job("PBS", first_variable(environment, {"PBS_JOBID"}))};
}

}  // namespace

const SchedulerReader pbs_reader{Scheduler::pbs, "pbs", has_pbs_allocation, read_pbs_allocation};

}  // namespace xrun
