// Grid Engine: PE_HOSTFILE has a line "host slots queue binding" for each queue instance.
#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/line_reader.hpp"
#include "scheduler_adapters/interface/scheduler.hpp"

namespace xrun {
namespace {

Variable host_file(const Environment& environment) {
  return first_variable(environment, {"PE_HOSTFILE"});
}

bool has_sge_allocation(const Environment& environment) { return bool(host_file(environment)); }

void add_sge_line(std::string_view line, HostTally& tally) {
  const std::vector<std::string_view> columns = split_words(line);
  tally.add(columns[0], parse_slot_count(columns.size() > 1 ? columns[1] : ""));
}

Allocation read_sge_allocation(const Environment& environment) {
  const Variable file = host_file(environment);
  return {read_host_lines(file.name, file.value, add_sge_line),
          describe_job("SGE", first_variable(environment, {"JOB_ID"}))};
}

}  // namespace

const SchedulerReader sge_reader{Scheduler::sge, "sge", has_sge_allocation, read_sge_allocation};

}  // namespace xrun
