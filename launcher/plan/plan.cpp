#include "launcher/plan/plan.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "common/error.hpp"
#include "common/net/interfaces.hpp"
#include "common/text/text.hpp"
#include "rendezvous/protocol/wait_report.hpp"
#include "scheduler_adapters/host_variables.hpp"
#include "scheduler_adapters/hosts/host_index.hpp"

namespace xrun {
namespace {

namespace fs = std::filesystem;

// Tells whether a host is this machine, without asking a name server.
class ThisMachine {
 public:
  explicit ThisMachine(const Environment& environment)
      : user_(lookup(environment, "USER")),
        name_in_scheduler_(host_name_in_scheduler(environment)) {}

  bool is(const Host& host) {
    if (!host.user.empty() && host.user != user_) return false;
    if (const std::optional<IpAddress> address = IpAddress::parse(host.name)) {
      if (interfaces_.empty()) interfaces_ = list_interfaces();
      return address->is_loopback() ||
             std::any_of(interfaces_.begin(), interfaces_.end(),
                         [&](const Interface& own) { return own.address == *address; });
    }
    return same_host(host.name, "localhost") || same_host(host.name, name_) ||
           host.name == name_in_scheduler_;
  }

 private:
  std::string name_ = this_host_name();
  std::optional<std::string> user_;
  std::string name_in_scheduler_;
  std::vector<Interface> interfaces_;
};

std::optional<int64_t> requested_ranks(const std::vector<ProgramOptions>& programs) {
  int64_t total = 0;
  for (const ProgramOptions& program : programs) total += program.ranks;
  return total > 0 ? std::optional(total) : std::nullopt;
}

Allocation find_allocation(const Options& options, const Environment& environment) {
  if (options.host_list) return parse_host_option(*options.host_list);
  if (options.hostfile) return read_hostfile(*options.hostfile);
  if (auto allocation = read_scheduler_allocation(environment)) return std::move(*allocation);
  const int64_t slots =
      requested_ranks(options.programs).value_or(options.placement.per_node.value_or(1));
  return {{{this_host_name(), static_cast<int>(std::min<int64_t>(slots, INT32_MAX))}},
          "this machine"};
}

// Taking these would send a job that runs on this machine today to other hosts.
std::vector<std::string> remark_on_unread_hostfiles(const Options& options, const Plan& plan,
                                                    const Environment& environment) {
  const bool has_hosts = options.host_list || options.hostfile || plan.scheduler != Scheduler::none;
  if (has_hosts || environment.contains("XRUN_RANK")) return {};
  for (const char* name : {"OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile",
                           "HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"}) {
    if (lookup(environment, name).value_or("").empty()) continue;
    return {fmt::format(
        "{0} is not read, so all ranks run on this machine; give --hostfile \"${0}\"", name)};
  }
  return {};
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

std::string agent_beside_this_program() {
  std::error_code error;
  const fs::path self = fs::read_symlink("/proc/self/exe", error);
  if (error) fail("cannot find xrun's own path ({}); give --agent-path", error.message());
  return self.parent_path() / "xrun-agent";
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

Launch make_launch(const Options& options, const Plan& plan, const Environment& environment) {
  if (options.input_rank >= plan.ranks.size()) {
    refuse_input("--stdin names rank {}, but the job has only {}", *options.input_rank,
                 count_of(plan.ranks.size(), "rank"));
  }
  if (options.min_ranks > plan.ranks.size()) {
    refuse_input("--min-np is {}, but the job has only {}", options.min_ranks,
                 count_of(plan.ranks.size(), "rank"));
  }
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
      .frameworks = {.horovod_on_mpi = options.horovod_on_mpi, .watch = options.watch},
      .input_rank = options.input_rank,
      .grace = options.grace,
      .start_timeout = options.start_timeout,
      .init_timeout = options.init_timeout,
      .stall_timeout = options.stall_timeout,
      .watched_init_timeout = options.init_timeout_is_chosen ? options.init_timeout : 0s,
      .watched_stall_timeout = options.stall_timeout_is_chosen ? options.stall_timeout : 0s,
      .max_restarts = options.max_restarts,
      .min_ranks = options.min_ranks};
  if (launch.programs.size() == 1) {
    Program& only = launch.programs.front();
    only.ranks = plan.ranks.size();
    for (const auto& [name, value] : std::exchange(only.own_variables, {}))
      launch.forced[name] = value;
  }
  return launch;
}

}  // namespace

std::string Plan::name_ranks(const std::vector<int>& some) const {
  // Every rank prints the report of a fault, so its length must not grow with the job.
  constexpr size_t longest_list = 200;
  std::set<int> their_nodes;
  for (const int rank : some) their_nodes.insert(ranks.node_of(rank));
  std::vector<std::string> hosts;
  hosts.reserve(their_nodes.size());
  for (const int node : their_nodes) hosts.push_back(nodes[node].name);
  return xrun::name_ranks(some, hosts, longest_list);
}

std::string Plan::name_nodes(const std::vector<int>& some) const {
  std::vector<std::string> names;
  names.reserve(some.size());
  for (const int node : some) names.push_back(nodes[node].name);
  return list_some(names);
}

std::string Plan::describe_loss(const AgentLost& lost) const {
  return fmt::format("lost contact with the agent on {}: {}", nodes.at(lost.node).name,
                     lost.reason);
}

Plan make_plan(const Options& options, const Environment& environment) {
  Plan plan;
  plan.scheduler = detect_scheduler(environment);
  plan.allocation = find_allocation(options, environment);
  plan.remarks = remark_on_unread_hostfiles(options, plan, environment);
  plan.ranks = place_ranks(plan.allocation, requested_ranks(options.programs), options.placement);
  plan.nodes.assign(plan.allocation.hosts.begin(),
                    plan.allocation.hosts.begin() + plan.ranks.nodes());

  ThisMachine here(environment);
  plan.routes = choose_routes(plan.nodes, options.start_method, environment,
                              [&](const Host& host) { return here.is(host); });
  for (size_t node = 0; node < plan.nodes.size(); ++node) {
    plan.is_here.push_back(plan.routes[node] == Route::local || here.is(plan.nodes[node]));
  }
  plan.agent_path = options.agent_path ? absolute_path(*options.agent_path, environment)
                                       : agent_beside_this_program();
  plan.launch = make_launch(options, plan, environment);
  return plan;
}

}  // namespace xrun
