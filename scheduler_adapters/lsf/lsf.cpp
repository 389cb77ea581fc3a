// LSF gives its hosts three ways: as "host count" pairs, and once for each slot both in a file
// and in a variable.
#include <utility>

#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/line_reader.hpp"
#include "scheduler_adapters/hosts/origin.hpp"
#include "scheduler_adapters/interface/scheduler.hpp"
#include "scheduler_adapters/lsf/blaunch.hpp"
#include "scheduler_adapters/lsf/gpus.hpp"
#include "scheduler_adapters/remote_shell/remote_shell_process.hpp"

namespace xrun {
namespace {

constexpr std::string_view pairs_variable = "LSB_MCPU_HOSTS";
constexpr std::string_view file_variable = "LSB_DJOB_HOSTFILE";
constexpr std::string_view names_variable = "LSB_HOSTS";

// LSB_HOSTS comes last, since it cannot hold a large job.
Variable host_source(const Environment& environment) {
  return first_variable(environment, {pairs_variable, file_variable, names_variable});
}

void add_pairs(const std::vector<std::string_view>& words, HostTally& tally) {
  for (size_t i = 0; i < words.size(); i += 2) {
    if (i + 1 == words.size()) refuse_input("host {} has no slot count", quote(words[i]));
    tally.add(words[i], parse_slot_count(words[i + 1]));
  }
}

std::vector<Host> read_hosts(const Variable& source) {
  if (source.name == file_variable) return read_host_lines(source.name, source.value, add_one_slot);

  const std::vector<std::string_view> words = split_words(source.value);
  HostTally tally;
  with_origin(source.name, [&] {
    if (source.name == pairs_variable) {
      add_pairs(words, tally);
    } else {
      for (const std::string_view name : words) tally.add(name, 1);
    }
  });
  return std::move(tally).finish(source.name);
}

class Lsf : public Scheduler {
 public:
  using Scheduler::Scheduler;

  bool has_allocation(const Environment& environment) const override {
    return bool(host_source(environment));
  }

  Allocation read_allocation(const Environment& environment) const override {
    return {read_hosts(host_source(environment)), describe_job(environment)};
  }

  std::vector<std::string> granted_gpus(const Environment& environment) const override {
    return read_lsf_gpus(environment);
  }

  bool is_host_variable(std::string_view name, const Environment& environment) const override {
    return Scheduler::is_host_variable(name, environment) ||
           (is_lsf_gpu_variable(name) && is_task(environment));
  }
};

}  // namespace

const Scheduler& lsf_scheduler() {
  static constexpr std::string_view of_one_host[] = {"LSB_*", "LSF_PM_*"};
  static constexpr std::string_view of_the_job[] = {"LSB_JOBID", "LSB_JOBINDEX", "LSB_JOBNAME"};
  static const Lsf lsf(
      {.name = "lsf",
       .title = "LSF",
       .job_id_variable = "LSB_JOBID",
       .task_variable = "LSB_JOBID",
       .host_variables = of_one_host,
       .job_variables = of_the_job,
       .starter = {
           .name = "blaunch",
           .needs = "an LSF job; run xrun under bsub",
           .make = [](const StartContext& context) { return make_blaunch_starter(lsf, context); },
           .open_files_per_host = RemoteShellProcess::open_files,
           .find = find_blaunch}});
  return lsf;
}

}  // namespace xrun
