#include "launcher/plan/plan.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "launcher/plan/host_routes.hpp"
#include "launcher/plan/shown_ranks.hpp"
#include "launcher/plan/stream_plan.hpp"
#include "launcher/plan/this_machine.hpp"
#include "launcher/plan/torchrun_plan.hpp"
#include "rendezvous/protocol/wait_report.hpp"
#include "scheduler_adapters/host_variables.hpp"

namespace xrun {
namespace {

namespace fs = std::filesystem;

Allocation read_allocation(const Options& options, const Environment& environment) {
  if (options.hosts) return *options.hosts;
  if (options.torchrun.stays_here) return this_host_alone(environment);
  if (options.placement.sequential) return {};  // the layout reads its file
  if (options.host_list || options.hostfile)
    return read_named_hosts(options.host_list, options.hostfile);
  if (auto allocation = read_scheduler_allocation(environment)) return std::move(*allocation);
  const int64_t slots =
      requested_ranks(options.programs).value_or(options.placement.per_node.value_or(1));
  return {{{.name = this_host_name(),
            .slots = static_cast<int>(std::min<int64_t>(slots, INT32_MAX)),
            .is_counted = false}},
          "this machine"};
}

// PWD keeps symbolic links, which often are the only path that all hosts share.
fs::path current_directory(const Environment& environment) {
  fs::path logical = lookup(environment, "PWD").value_or("");
  std::error_code error;
  if (logical.is_absolute() && fs::equivalent(logical, ".", error)) return logical;
  fs::path physical = fs::current_path(error);
  if (error) refuse_input("the current directory is gone ({}); give --wdir", error.message());
  return physical;
}

mode_t current_umask() {
  const mode_t mask = umask(0);
  umask(mask);
  return mask;
}

std::string absolute_path(const fs::path& path, const Environment& environment) {
  return path.is_absolute() ? path : current_directory(environment) / path;
}

Environment forced_variables(const std::vector<std::string>& exports,
                             const Environment& environment) {
  Environment forced;
  for (const std::string& entry : exports) {
    const size_t equals = entry.find('=');
    const std::string name = entry.substr(0, equals);
    if (name.empty()) refuse_input("-x takes NAME or NAME=VALUE, not {}", quote(entry));
    if (equals != std::string::npos) {
      forced[name] = entry.substr(equals + 1);
    } else if (const auto value = lookup(environment, name)) {
      forced[name] = *value;
    }
  }
  return forced;
}

// The launcher deals out GPUs for the whole job, and the ranks' identity is not the user's to set.
void check_own_variables(const Program& program, const Options& options) {
  for (const auto& [name, value] : program.own_variables) {
    if (name == "CUDA_VISIBLE_DEVICES" && options.gpu_binding != GpuBinding::none) {
      refuse_input("to give one program its own CUDA_VISIBLE_DEVICES, add --gpu-bind none");
    }
    if (name.starts_with("XRUN_") && !name.starts_with("XRUN_OPT_")) {
      refuse_input("{} cannot be given for one program, since xrun sets it", quote(name));
    }
  }
}

std::vector<Program> make_programs(const Options& options, const Environment& environment) {
  std::vector<Program> programs;
  for (const ProgramOptions& given : options.programs) {
    programs.push_back({given.ranks, given.argv, forced_variables(given.exports, environment),
                        given.directory ? absolute_path(*given.directory, environment) : ""});
    if (options.programs.size() > 1) check_own_variables(programs.back(), options);
  }
  return programs;
}

void apply_environment_options(const Options& options, Launch& launch) {
  for (const auto& [name, folders] : options.path_prefixes) {
    const std::string rest = value_for_ranks(launch, name);
    launch.forced[name] = rest.empty() ? folders : fmt::format("{}:{}", folders, rest);
  }
  if (options.forwards_environment) return;
  std::erase_if(launch.forwarded,
                [](const auto& variable) { return !variable.first.starts_with("XRUN_"); });
}

void apply_layout(Layout& layout, const Options& options, Launch& launch) {
  for (size_t i = 0; i < launch.programs.size(); ++i)
    launch.programs[i].ranks = layout.program_sizes[i];
  if (!options.placement.rank_file) return;
  launch.cpus.by_host = std::move(layout.cpus);
  if (options.placement.has_physical_cpus) launch.cpus.numbering = CpuNumbering::system;
}

Launch make_launch(const Options& options, const Plan& plan, const Environment& environment) {
  check_rank_numbers(options, plan.ranks.size());
  Launch launch{
      .programs = make_programs(options, environment),
      .directory = options.directory ? absolute_path(*options.directory, environment)
                                     : current_directory(environment).string(),
      .umask = current_umask(),
      .forwarded = without_host_variables(environment),
      .forced = forced_variables(options.exports, environment),
      .rank_map = plan.ranks.blocks(),
      .scheduler = std::string(plan.scheduler->traits.name),
      .gpu_binding = options.gpu_binding,
      .gpus_per_rank = options.gpus_per_rank.value_or(1),
      .cpus = options.cpus,
      .verbose = options.verbose,
      .tf_config = options.tf_config,
      .frameworks = {.horovod_on_mpi = options.horovod_on_mpi,
                     .watch = options.watch,
                     .torchrun = options.torchrun.for_ranks,
                     .preload = options.preload},
      .input_rank = options.input_rank,
      .streams = plan_streams(options, plan),
      .records_activity = options.html_report.has_value(),
      .grace = options.grace,
      .start_timeout = options.start_timeout,
      .init_timeout = options.init_timeout,
      .stall_timeout = options.stall_timeout,
      .watched_init_timeout = options.init_timeout_is_chosen ? options.init_timeout : 0s,
      .watched_stall_timeout = options.stall_timeout_is_chosen ? options.stall_timeout : 0s,
      .max_restarts = options.max_restarts,
      .min_ranks = options.min_ranks};
  // Ranks write their error files there themselves.
  if (plan.is_here != std::vector{true}) launch.frameworks.torchrun.log_folder.clear();
  if (launch.programs.size() == 1) {
    Program& only = launch.programs.front();
    for (const auto& [name, value] : std::exchange(only.own_variables, {}))
      launch.forced[name] = value;
  }
  apply_environment_options(options, launch);
  return launch;
}

}  // namespace

std::string Plan::name_ranks(const std::vector<int>& some) const {
  std::set<int> their_nodes;
  for (const int rank : some) their_nodes.insert(ranks.node_of(rank));
  std::vector<std::string> hosts;
  hosts.reserve(their_nodes.size());
  for (const int node : their_nodes) hosts.push_back(nodes[node].name);
  return xrun::name_ranks(some, hosts, longest_rank_list, launch.spawn);
}

std::string Plan::name_nodes(const std::vector<int>& some) const {
  std::vector<std::string> names;
  names.reserve(some.size());
  for (const int node : some) names.push_back(nodes[node].name);
  return list_some(names);
}

Diagnostic describe_loss(const Host& host, const AgentLost& lost) {
  return {fmt::format("lost contact with the agent on {}: {}", host.name, lost.reason),
          lost.cause()};
}

bool Plan::is_all_here() const { return std::ranges::count(is_here, false) == 0; }

std::string value_for_ranks(const Launch& launch, std::string_view name) {
  return lookup(launch.forced, name).value_or(lookup(launch.forwarded, name).value_or(""));
}

void check_rank_numbers(const Options& options, int ranks) {
  if (options.input_rank >= ranks) {
    refuse_input("--stdin names rank {}, but the job has only {}", *options.input_rank,
                 count_of(ranks, "rank"));
  }
  check_shown_ranks(options, ranks);
  if (options.min_ranks > ranks) {
    refuse_input("--min-np is {}, but the job has only {}", options.min_ranks,
                 count_of(ranks, "rank"));
  }
}

Allocation find_allocation(const Options& options, const Environment& environment) {
  Allocation allocation = read_allocation(options, environment);
  fit_to_torchrun(allocation, options.torchrun, options.membership.spare_nodes);
  return allocation;
}

Plan make_plan(const Options& options, const Environment& environment, const UnitSurvey& survey) {
  return make_plan(find_allocation(options, environment), options, environment, survey);
}

Plan make_plan(Allocation allocation, const Options& options, const Environment& environment,
               const UnitSurvey& survey) {
  Plan plan;
  plan.scheduler = detect_scheduler(environment);
  ThisMachine here(environment);
  Layout layout = lay_out(
      std::move(allocation), options, environment, [&](const Host& host) { return here.is(host); },
      survey);
  plan.allocation = std::move(layout.allocation);
  plan.ranks = std::move(layout.ranks);
  plan.remarks = std::move(layout.remarks);
  plan.nodes.assign(plan.allocation.hosts.begin(),
                    plan.allocation.hosts.begin() + plan.ranks.nodes());

  const HostRoutes choice = route_hosts(plan.nodes, options, environment);
  plan.routes = choice.routes;
  plan.is_here = choice.is_here;
  plan.remarks.insert(plan.remarks.end(), choice.remarks.begin(), choice.remarks.end());
  plan.remote_shell = options.ssh.shell_name();
  plan.agent_path = options.agent_path ? absolute_path(*options.agent_path, environment)
                                       : agent_beside_this_program();
  plan.launch = make_launch(options, plan, environment);
  if (choice.directory && !options.directory) plan.launch.directory = *choice.directory;
  apply_layout(layout, options, plan.launch);
  return plan;
}

}  // namespace xrun
