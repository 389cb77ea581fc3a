// Grid Engine.
#include "common/os/environment.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/line_reader.hpp"
#include "scheduler_adapters/interface/scheduler.hpp"
#include "scheduler_adapters/sge/gpus.hpp"
#include "scheduler_adapters/sge/listing.hpp"
#include "scheduler_adapters/sge/programs.hpp"
#include "scheduler_adapters/sge/qrsh.hpp"
#include "scheduler_adapters/sge/standing.hpp"

namespace xrun {
namespace {

// PE_HOSTFILE has a line "host slots queue binding" for each queue instance.
void add_sge_line(std::string_view line, HostTally& tally) {
  const std::vector<std::string_view> columns = split_words(line);
  tally.add(columns[0], parse_slot_count(columns.size() > 1 ? columns[1] : ""));
}

class Sge : public Scheduler {
 public:
  using Scheduler::Scheduler;

  Allocation read_allocation(const Environment& environment) const override {
    const Variable file = first_variable(environment, {traits.hostfile_variable});
    return {read_host_lines(file.name, file.value, add_sge_line), describe_job(environment)};
  }

  bool may_know_job(std::string_view name, const Environment& environment) const override {
    return split_sge_job_name(name) && find_sge_program("qstat", environment) != "qstat";
  }

  std::optional<ListedJob> look_up_job(std::string_view name,
                                       const Environment& environment) const override {
    return look_up_sge_job(name, environment);
  }

  StartCommand command_inside(const ListedJob& job, const std::string& host,
                              const std::vector<std::string>& argv,
                              const Environment& environment) const override {
    Environment inside = job.variables;
    inside.insert(environment.begin(), environment.end());
    return qrsh_command(host, argv, std::move(inside));
  }

  JobStanding ask_for_standing(const Environment& environment) const override {
    return ask_sge_for_standing(environment);
  }

  // `qmod -rj` would need a submit host, and a job that was submitted with `-r y`.
  std::string requeue(const JobStanding& standing, const Environment& environment) const override {
    if (count_sge_requeue(standing, environment)) return "";
    return "this run does not count towards --max-requeues, since `qalter -ac` fails here";
  }

  std::vector<std::string> granted_gpus(const Environment& environment) const override {
    return read_sge_gpus(environment);
  }

  std::optional<int> granted_gpu_count(const Environment& environment) const override {
    return read_sge_gpu_count(environment);
  }

  bool is_host_variable(std::string_view name, const Environment& environment) const override {
    // Too plain to be taken for SGE's outside its jobs.
    static constexpr std::string_view plain_names[] = {"ARC",     "JOB_SCRIPT", "NHOSTS",
                                                       "NQUEUES", "NSLOTS",     "QUEUE"};
    return Scheduler::is_host_variable(name, environment) ||
           (is_among(name, plain_names) && environment.contains("SGE_JOB_SPOOL_DIR"));
  }
};

}  // namespace

const Scheduler& sge_scheduler() {
  static constexpr std::string_view of_one_host[] = {"PE_HOSTFILE", "QRSH_*", "SGE_*"};
  static constexpr std::string_view of_the_job[] = {"SGE_O_WORKDIR", "SGE_TASK_*"};
  static const Sge sge(
      {.name = "sge",
       .title = "SGE",
       .job_id_variable = "JOB_ID",
       .hostfile_variable = "PE_HOSTFILE",
       .task_variable = "SGE_TASK_ID",
       .host_variables = of_one_host,
       .job_variables = of_the_job,
       .starter = {.name = "qrsh",
                   .needs = "a parallel SGE job; run xrun under qsub -pe",
                   .make = make_qrsh_starter},
       .time_limit = {.is_read = true, .requeues_on_exit = true, .rerun_variable = "RESTARTED"},
       .suspends_only_first_host = true,
       .ends_job_with_killed_task = true});
  return sge;
}

}  // namespace xrun
