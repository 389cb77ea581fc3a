#include "scheduler_adapters/slurm/allocation.hpp"

#include <algorithm>
#include <limits>
#include <unordered_set>
#include <utility>

#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/host_tally.hpp"
#include "scheduler_adapters/hosts/hostlist.hpp"
#include "scheduler_adapters/hosts/input_limits.hpp"
#include "scheduler_adapters/hosts/origin.hpp"

namespace xrun {
namespace {

constexpr int max_components = 128;  // Slurm's own limit

// The variables that describe a job, one of its components, or a step.
struct NodeGroup {
  Variable job_id;
  Variable nodes;
  Variable tasks;
};

NodeGroup plain_job(const Environment& environment) {
  return {first_variable(environment, {"SLURM_JOB_ID", "SLURM_JOBID"}),
          first_variable(environment, {"SLURM_JOB_NODELIST", "SLURM_NODELIST"}),
          first_variable(environment, {"SLURM_TASKS_PER_NODE"})};
}

NodeGroup step(const Environment& environment) {
  return {plain_job(environment).job_id, first_variable(environment, {"SLURM_STEP_NODELIST"}),
          first_variable(environment, {"SLURM_STEP_TASKS_PER_NODE", "SLURM_TASKS_PER_NODE"})};
}

// PACK is the older word for HET, and the only one set by an srun that makes its own allocation.
NodeGroup component(const Environment& environment, int index) {
  const auto variable = [&](std::string_view stem) {
    return first_variable(environment, {fmt::format("{}_HET_GROUP_{}", stem, index),
                                        fmt::format("{}_PACK_GROUP_{}", stem, index)});
  };
  return {variable("SLURM_JOB_ID"), variable("SLURM_JOB_NODELIST"),
          variable("SLURM_TASKS_PER_NODE")};
}

Variable component_count(const Environment& environment) {
  return first_variable(environment, {"SLURM_HET_SIZE", "SLURM_PACK_SIZE"});
}

// Empty for an ordinary job.
std::vector<NodeGroup> heterogeneous_components(const Environment& environment) {
  const Variable count = component_count(environment);
  if (!count || !component(environment, 0).nodes) return {};
  const auto size = parse_int(count.value, 1, max_components);
  if (!size) {
    refuse_input("{}: {} is not a number from 1 to {}", count.name, quote(count.value),
                 max_components);
  }

  std::vector<NodeGroup> groups;
  groups.reserve(*size);
  for (int index = 0; index < *size; ++index) groups.push_back(component(environment, index));

  // A job submitted from a heterogeneous one inherits all of these.
  const Variable job_id = plain_job(environment).job_id;
  const auto is_another_job = [&](const NodeGroup& group) {
    return job_id && group.job_id && group.job_id.value != job_id.value;
  };
  if (std::all_of(groups.begin(), groups.end(), is_another_job)) return {};
  return groups;
}

std::vector<NodeGroup> whole_job(const Environment& environment) {
  std::vector<NodeGroup> groups = heterogeneous_components(environment);
  if (groups.empty()) groups.push_back(plain_job(environment));
  return groups;
}

std::string_view required(const Variable& variable) {
  if (!variable) {
    refuse_input("{} is not set in this Slurm job; name the hosts with -H or --hostfile",
                 variable.name);
  }
  return variable.value;
}

std::vector<std::string> nodes_of(const NodeGroup& group) {
  return expand_hostlist(required(group.nodes), group.nodes.name);
}

// "2(x3),1" gives 2, 2, 2, 1.
std::vector<int> expand_task_counts(std::string_view list) {
  std::vector<int> counts;
  for (const std::string_view field : split(trim(list), ',')) {
    const size_t open = field.find("(x");
    const auto tasks = parse_int(field.substr(0, open), 0, max_slots_per_host);
    std::optional<int> repeats = 1;
    if (open != std::string_view::npos) {
      const std::string_view digits = field.substr(open + 2, field.size() - open - 3);
      repeats = field.ends_with(')') ? parse_int(digits, 1, max_hosts) : std::nullopt;
    }
    if (!tasks || !repeats) {
      refuse_input("{} is not like '4' or '4(x2)', with at most {} tasks and {} nodes",
                   quote(field), max_slots_per_host, max_hosts);
    }
    if (*repeats > max_hosts - std::ssize(counts)) {
      refuse_input("{} is more than {} hosts, which is the limit", quote(list), max_hosts);
    }
    counts.insert(counts.end(), *repeats, *tasks);
  }
  return counts;
}

void add_group(const NodeGroup& group, HostTally& tally) {
  const std::vector<std::string> nodes = nodes_of(group);
  const std::string_view list = required(group.tasks);
  const std::vector<int> tasks =
      with_origin(group.tasks.name, [&] { return expand_task_counts(list); });
  if (tasks.size() != nodes.size()) {
    refuse_input("{} {} counts tasks for {}, but {} {} names {}", group.tasks.name, quote(list),
                 count_of(std::ssize(tasks), "node"), group.nodes.name, quote(group.nodes.value),
                 nodes.size());
  }
  with_origin(group.nodes.name, [&] {
    for (size_t i = 0; i < nodes.size(); ++i) tally.add(nodes[i], tasks[i]);
  });
}

// SLURM_GPUS_PER_NODE is "4" or "a100:2,h100:2". The other describes only this node, but --gres
// gives every node the same.
int gpus_on_each_node(const Environment& environment) {
  const Variable counts =
      first_variable(environment, {"SLURM_GPUS_ON_NODE", "SLURM_GPUS_PER_NODE"});
  int gpus = 0;
  for (const std::string_view count : split(counts.value, ',')) {
    gpus += parse_int(count.substr(count.rfind(':') + 1), 0, 1024).value_or(0);
  }
  return gpus;
}

// The special steps count down from 2^32, and some releases print them as negative numbers.
bool is_special_step(const Environment& environment) {
  const Variable id = first_variable(environment, {"SLURM_STEP_ID", "SLURM_STEPID"});
  return id && !parse_int(id.value, 0, std::numeric_limits<int>::max());
}

// sbatch hands a step's variables on to the job that it submits, and no variable says whose they
// are. In a true step the two task lists agree unless srun had --preserve-env, and srun leaves
// SLURM_UMASK, which a batch script does not get.
bool batch_script_inherited_step(const Environment& environment) {
  return lookup(environment, "ENVIRONMENT") == "BATCH" && !environment.contains("SLURM_UMASK") &&
         step(environment).tasks.value != plain_job(environment).tasks.value;
}

bool step_lies_within_job(const Environment& environment) {
  const std::vector<std::string> step_nodes = nodes_of(step(environment));
  std::unordered_set<std::string_view> outside(step_nodes.begin(), step_nodes.end());
  for (const NodeGroup& group : whole_job(environment)) {
    for (const std::string& node : nodes_of(group)) outside.erase(node);
  }
  return outside.empty();
}

}  // namespace

// salloc sets no plain node list for a heterogeneous job.
bool has_slurm_allocation(const Environment& environment) {
  return plain_job(environment).nodes ||
         (component_count(environment) && component(environment, 0).nodes);
}

SlurmAllocation read_slurm_allocation(const Environment& environment) {
  const bool in_step = inside_slurm_step(environment);
  const std::vector<NodeGroup> groups =
      in_step ? std::vector{step(environment)} : whole_job(environment);
  HostTally tally;
  for (const NodeGroup& group : groups) add_group(group, tally);
  std::vector<Host> hosts = std::move(tally).finish(groups.front().tasks.name);
  const int gpus = groups.size() == 1 ? gpus_on_each_node(environment) : 0;
  for (Host& host : hosts) host.gpus = gpus;
  return {std::move(hosts), groups.front().job_id, in_step};
}

bool inside_slurm_step(const Environment& environment) {
  return has_slurm_allocation(environment) && step(environment).nodes &&
         !is_special_step(environment) && !batch_script_inherited_step(environment) &&
         step_lies_within_job(environment);
}

std::vector<SlurmComponent> slurm_components(const Environment& environment) {
  std::vector<SlurmComponent> components;
  if (!has_slurm_allocation(environment)) return components;
  for (const NodeGroup& group : whole_job(environment)) {
    components.push_back({std::string(group.job_id.value), nodes_of(group)});
  }
  return components;
}

}  // namespace xrun
