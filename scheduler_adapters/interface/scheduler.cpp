#include "scheduler_adapters/interface/scheduler.hpp"

#include "common/error.hpp"
#include "common/os/environment.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/line_reader.hpp"

namespace xrun {
namespace {

const Scheduler no_scheduler({.name = "none"});

}  // namespace

const Scheduler* const Scheduler::none = &no_scheduler;

bool Scheduler::has_allocation(const Environment& environment) const {
  return bool(first_variable(environment, {traits.hostfile_variable}));
}

Allocation Scheduler::read_allocation(const Environment& environment) const {
  const Variable file = first_variable(environment, {traits.hostfile_variable});
  return {read_host_lines(file.name, file.value, add_one_slot), describe_job(environment)};
}

std::string Scheduler::job_id(const Environment& environment) const {
  const std::string_view whole = first_variable(environment, {traits.job_id_variable}).value;
  return std::string(whole.substr(0, whole.find('.')));
}

bool Scheduler::is_task(const Environment& environment) const {
  return !traits.task_variable.empty() && environment.contains(traits.task_variable);
}

JobStanding Scheduler::ask_for_standing(const Environment&) const {
  if (this == none) return {.requeue_obstacle = "this is not a job of Slurm or SGE"};
  return {.why_limit_is_unknown = "xrun reads only Slurm's and SGE's",
          .requeue_obstacle = fmt::format("xrun cannot requeue a job of {}", traits.title)};
}

std::vector<Route> Scheduler::choose_routes(const std::vector<Host>& hosts,
                                            std::vector<Route> routes, bool insisted,
                                            const Environment& environment) const {
  if (traits.starter.make == nullptr) return routes;
  if (traits.starter.falls_back_on_ssh() && !traits.starter.find(environment)) {
    if (!insisted) return routes;
    refuse_input("--launcher {} needs {}, which is not in PATH", traits.name, traits.starter.name);
  }
  HostIndex allocated;
  // A task of the job may have no host file, and a job's -H must work without one.
  try {
    const Allocation allocation = read_allocation(environment);
    for (const Host& host : allocation.hosts) allocated.add(host.name);
  } catch (const Error&) {
    if (insisted) throw;
  }
  for (size_t i = 0; i < hosts.size(); ++i) {
    const std::string& user = hosts[i].user;
    if (traits.starter.falls_back_on_ssh() && !user.empty() &&
        user != lookup(environment, "USER")) {
      if (!insisted) continue;
      refuse_input("{} cannot start an agent as the user {}", traits.starter.name, quote(user));
    }
    // The scheduler may allow no further task on the host of the job's script.
    if (routes[i] != Route::local) routes[i] = route_to(hosts[i], routes[i], allocated, insisted);
  }
  return routes;
}

std::vector<std::pair<int, std::string>> Scheduler::names_in_allocation(
    const std::vector<Host>& hosts, const std::vector<int>& nodes,
    const Environment& environment) const {
  const Allocation allocation = read_allocation(environment);
  HostIndex allocated;
  for (const Host& host : allocation.hosts) allocated.add(host.name);
  std::vector<std::pair<int, std::string>> names;
  for (const int node : nodes) {
    const std::optional<size_t> place = allocated.find(hosts[node].name);
    names.emplace_back(node, place ? allocation.hosts[*place].name : hosts[node].name);
  }
  return names;
}

bool Scheduler::is_host_variable(std::string_view name, const Environment&) const {
  return is_among(name, traits.host_variables) && !is_among(name, traits.job_variables);
}

std::string Scheduler::advice_on_slots(int slots_per_host) const {
  return fmt::format("ask for {} slots there", slots_per_host);
}

std::string Scheduler::describe_job(const Variable& id) const {
  if (!id) return fmt::format("the {} job", traits.title);
  return fmt::format("{} job {}", traits.title, id.value);
}

std::string Scheduler::describe_job(const Environment& environment) const {
  return describe_job(first_variable(environment, {traits.job_id_variable}));
}

Route Scheduler::route_to(const Host& host, Route otherwise, const HostIndex& allocated,
                          bool insisted) const {
  if (allocated.find(host.name)) return Route::scheduler;
  if (insisted) {
    refuse_input("{} cannot start an agent on {}, which is not in this job's allocation",
                 traits.starter.name, host.name);
  }
  return otherwise;
}

}  // namespace xrun
