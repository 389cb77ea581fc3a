#include "scheduler_adapters/slurm/srun.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/gpu/gpu_lists.hpp"
#include "common/os/environment.hpp"
#include "common/os/process.hpp"
#include "common/os/program_output.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/folded_hosts.hpp"
#include "scheduler_adapters/hosts/host_index.hpp"
#include "scheduler_adapters/hosts/hostlist.hpp"
#include "scheduler_adapters/slurm/allocation.hpp"
#include "scheduler_adapters/slurm/variables.hpp"
#include "scheduler_adapters/start/handed_variables.hpp"

namespace xrun {
namespace {

// srun reads these as options. They would give the agent one task's share, divert its streams, or
// change how it is run. They are prefixes, so that the forms for heterogeneous jobs go too.
constexpr std::string_view per_task_settings[] = {
    "SLURM_BCAST*",       "SLURM_CPU_BIND*",     "SLURM_CPUS_PER_TASK*", "SLURM_DISTRIBUTION*",
    "SLURM_EXACT*",       "SLURM_EXCLUSIVE*",    "SLURM_GPU_BIND*",      "SLURM_GPUS_PER_TASK*",
    "SLURM_HINT*",        "SLURM_HOSTFILE*",     "SLURM_LABELIO*",       "SLURM_MEM_BIND*",
    "SLURM_NTASKS_PER_*", "SLURM_OVERLAP*",      "SLURM_SRUN_MULTI*",    "SLURM_STDERRMODE*",
    "SLURM_STDINMODE*",   "SLURM_STDOUTMODE*",   "SLURM_TRES_BIND*",     "SLURM_TRES_PER_TASK*",
    "SLURMD_TRES_BIND*",  "SRUN_CPUS_PER_TASK*", "SRUN_ERROR*",          "SRUN_INPUT*",
    "SRUN_OUTPUT*"};

// An ordinary job has these only if it was submitted from a heterogeneous one.
bool describes_components(std::string_view name) {
  return name.starts_with("SLURM_") &&
         (name.find("_HET_") != name.npos || name.find("_PACK_") != name.npos);
}

Environment environment_for_srun(Environment environment) {
  const bool heterogeneous = slurm_components(environment).size() > 1;
  std::erase_if(environment, [&](const auto& variable) {
    const std::string& name = variable.first;
    return is_gpu_list_variable(name) || is_among(name, per_task_settings) ||
           is_slurm_resource_request(name) || (!heterogeneous && describes_components(name));
  });
  return environment;
}

// "gpu:a100:2(IDX:0,3),mps:100" and the older "gpu(IDX:0-1)".
int count_gpus(std::string_view gres) {
  int total = 0;
  while (!gres.empty()) {
    const std::string_view name = gres.substr(0, gres.find_first_of("(,"));
    gres.remove_prefix(name.size());
    const std::string_view details = gres.starts_with('(') ? gres.substr(0, gres.find(')')) : "";
    gres.remove_prefix(std::min(gres.size(), details.size() + 1));
    if (name != "gpu" && !name.starts_with("gpu:")) continue;
    if (details.starts_with("(IDX:") && details != "(IDX:" && details != "(IDX:N/A") {
      total += std::ssize(expand_hostlist(fmt::format("g[{}]", details.substr(5)), "scontrol"));
    } else {
      total += parse_int(name.substr(name.rfind(':') + 1), 0, 9999).value_or(0);
    }
  }
  return total;
}

// srun says "srun: error: node2: task 1: Exited with exit code 2" and goes on.
bool reports_failed_task(const std::string& last_words) {
  return last_words.find(": task", last_words.find("srun: error: ")) != std::string::npos;
}

std::optional<GpuCounts> ask_for_gpus(const Environment& environment) {
  // The first component's id stands for the whole job.
  const std::string job = slurm_components(environment).at(0).job_id;
  if (!parse_int(job, 0, INT32_MAX)) return std::nullopt;
  const auto output = capture_output({"scontrol", "-d", "show", "job", job}, environment, 10s);
  if (!output) return std::nullopt;
  try {
    GpuCounts counts = parse_job_gpus(*output, job);
    return counts.empty() ? std::nullopt : std::optional(std::move(counts));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::vector<std::string> one_task_per_node(size_t nodes) {
  return {"srun",
          fmt::format("--nodes={}", nodes),
          fmt::format("--ntasks={}", nodes),
          "--ntasks-per-node=1",
          "--whole",
          "--cpu-bind=none",
          "--mpi=none",
          "--export=ALL",
          "--chdir=/",
          "--input=all",
          "--kill-on-bad-exit=0",
          "--wait=0"};
}

GpuCounts parse_job_gpus(std::string_view scontrol_output, std::string_view job_id) {
  GpuCounts counts;
  bool in_other_task = false;
  for (const std::string_view line : split(scontrol_output, '\n')) {
    const std::vector<std::string_view> words = split_words(line);
    if (words.size() > 1 && line.starts_with("JobId=")) {
      in_other_task = words[1].starts_with("ArrayJobId=") && words[0].substr(6) != job_id;
    }
    if (in_other_task || words.empty() || !words.front().starts_with("Nodes=")) continue;
    const std::string_view gres = words.back().starts_with("GRES") ? words.back() : "";
    const int gpus = count_gpus(gres.substr(gres.find('=') + 1));
    for (const std::string& node : expand_hostlist(words.front().substr(6), "scontrol")) {
      counts[node] += gpus;
    }
  }
  return counts;
}

std::vector<std::string> hosts_of_failed_tasks(std::string_view last_words) {
  constexpr std::string_view mark = "srun: error: ";
  std::vector<std::string> hosts;
  for (size_t at = 0; (at = last_words.find(mark)) != std::string_view::npos;) {
    last_words.remove_prefix(at + mark.size());
    const std::string_view list = last_words.substr(0, last_words.find_first_of(": "));
    if (!last_words.substr(list.size()).starts_with(": task")) continue;
    try {
      std::ranges::move(expand_hostlist(list, "srun"), std::back_inserter(hosts));
    } catch (const Error&) {
      continue;  // it was cut short
    }
  }
  return hosts;
}

SlurmFacts ask_slurm(const Environment& environment) {
  // An srun that lacks the option fails before it prints its version.
  const auto version =
      capture_output({"srun", "--external-launcher", "--version"}, environment, 10s);
  return {ask_for_gpus(environment), version.has_value()};
}

std::vector<SlurmStep> plan_slurm_steps(const std::vector<Host>& hosts,
                                        const std::vector<int>& nodes, const SlurmFacts& slurm,
                                        const std::string& agent_path,
                                        const Environment& environment, bool survives_lost_hosts) {
  HostIndex wanted;
  for (const int node : nodes) wanted.add(hosts[node].name);
  const std::vector<SlurmComponent> components = slurm_components(environment);

  const bool in_step = inside_slurm_step(environment);
  // Slurm drops --no-kill from an external launcher's step, and kills all of it with any of its
  // nodes. But inside a step, no other kind is sure to get the job's GPUs.
  const bool is_external = slurm.has_external_launcher && (in_step || !survives_lost_hosts);
  const auto gpus_on = [&](const std::string& name) {
    return slurm.gpus && slurm.gpus->contains(name) ? slurm.gpus->at(name) : 0;
  };

  std::vector<SlurmStep> steps;
  for (size_t group = 0; group < components.size(); ++group) {
    std::map<std::string, SlurmStep> steps_of_group;
    for (const std::string& name : components[group].nodes) {
      const std::optional<size_t> position = wanted.find(name);
      if (!position) continue;
      // An overlapping step of several nodes loses GPUs, or is refused.
      const bool alone = is_external ? survives_lost_hosts : in_step && gpus_on(name) > 0;
      SlurmStep& step = steps_of_group[alone ? name : ""];
      step.nodes.push_back(nodes[*position]);
      step.slurm_names.push_back(name);
    }
    for (auto& [lone_node, step] : steps_of_group) {
      int total_gpus = 0;
      for (const std::string& name : step.slurm_names) total_gpus += gpus_on(name);
      std::vector<std::string> argv = one_task_per_node(step.nodes.size());
      if (components.size() > 1) argv.push_back(fmt::format("--het-group={}", group));
      if (step.nodes.size() < components[group].nodes.size()) {
        argv.push_back("--nodelist=" + hosts_as_one_word(step.slurm_names));
      }
      if (is_external) {
        argv.emplace_back("--external-launcher");
      } else {
        if (survives_lost_hosts) argv.emplace_back("--no-kill");
        if (total_gpus > 0) argv.push_back(fmt::format("--gpus={}", total_gpus));
        // Otherwise it would wait for the step that we are in, or for another xrun in this job.
        if (in_step || (slurm.gpus && total_gpus == 0)) argv.emplace_back("--overlap");
      }
      argv.push_back(agent_path);

      step.command = {.name = "srun",
                      .argv = std::move(argv),
                      .environment = environment_for_srun(environment),
                      .cancel_signal = SIGTERM,
                      .reports_failure = reports_failed_task};
      steps.push_back(std::move(step));
    }
  }
  return steps;
}

void add_srun_arguments(const std::vector<std::string>& arguments, StartCommand& command) {
  if (arguments.empty()) return;
  command.argv.insert(command.argv.end() - 1, arguments.begin(), arguments.end());
  mark_as_handed_on(command.environment);
}

std::optional<StartCommand> plan_signal_step(const Environment& environment,
                                             std::function<void(int signal)> on_signal) {
  const std::optional<std::string> node = lookup(environment, "SLURMD_NODENAME");
  if (!node || !environment.contains("SLURM_JOB_ID") || inside_slurm_step(environment)) return {};
  static constexpr std::string_view heard = "heard signal ";
  const std::string script =
      fmt::format(R"(for n in {} {} {} {} {}; do trap "echo {}$n >&2; again=1" $n; done; again=1; )"
                  R"(while [ "$again" ]; do again=; read -r line; done)",
                  SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, heard);
  std::vector<std::string> argv = one_task_per_node(1);
  argv.insert(argv.end(), {"--nodelist=" + *node, "--overlap", "--gres=none",
                           "--job-name=xrun-signals", "/bin/sh", "-c", script});
  const auto on_errors = [on_signal = std::move(on_signal)](std::string_view bytes) {
    for (const std::string_view line : split(bytes, '\n')) {
      if (!line.starts_with(heard)) continue;
      if (const auto signal = parse_int(line.substr(heard.size()), 1, NSIG)) on_signal(*signal);
    }
  };
  return StartCommand{.name = "srun",
                      .argv = std::move(argv),
                      .environment = environment_for_srun(environment),
                      .cancel_signal = SIGTERM,
                      .on_errors = on_errors};
}

}  // namespace xrun
