#include "launcher/plan/gpu_plan.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/gpu_grant.hpp"
#include "scheduler_adapters/schedulers.hpp"

namespace xrun {
namespace {

int count(const NodeGpus& gpus) { return static_cast<int>(gpus.tokens.size()); }

template <typename Predicate>
std::vector<int> nodes_where(const Plan& plan, Predicate holds) {
  std::vector<int> nodes;
  for (int node = 0; node < plan.ranks.nodes(); ++node) {
    if (holds(node)) nodes.push_back(node);
  }
  return nodes;
}

void refuse_ungranted(const std::vector<NodeGpus>& gpus, const Plan& plan) {
  const std::vector<int> ungranted =
      nodes_where(plan, [&](int node) { return !gpus[node].granted() && count(gpus[node]) > 0; });
  if (ungranted.empty()) return;
  refuse_input(
      "this job was granted GPUs, but on {} nothing says which, and they may be another user's; "
      "add --use-all-gpus if the job has those nodes to itself, or --gpu-bind none to "
      "leave GPUs alone",
      plan.name_nodes(ungranted));
}

// An agent can silently be given fewer GPUs than the job holds, above all from inside a step.
void compare_with_holdings(const std::vector<GpuFinding>& findings, const Plan& plan,
                           const Environment& environment, std::vector<Diagnostic>& notices) {
  const bool in_step = plan.scheduler->is_inside_step(environment);
  const std::vector<int> short_nodes = nodes_where(plan, [&](int node) {
    const GpuFinding& finding = findings[node];
    return (in_step || finding.found.granted()) && count(finding.found) < finding.job_holds;
  });
  for (const int node : short_nodes) {
    const std::string text =
        fmt::format("{} gave the agent on {} only {} of the job's {} there",
                    plan.scheduler->traits.title, plan.nodes[node].name,
                    count(findings[node].found), count_of(*findings[node].job_holds, "GPU"));
    const int needed = plan.ranks.local_size(node) * plan.launch.gpus_per_rank;
    if (in_step && count(findings[node].found) < needed)
      fail("{}; {}", text, plan.scheduler->advice_on_leaving_step());
    if (node == short_nodes.back()) notices.emplace_back(text);
  }
}

// The same job runs without a word where the count is not passed on, so this is no error.
void compare_with_count(const Scheduler& granter, int counted, const Plan& plan, GpuPlan& gpus) {
  const std::vector<int> unsure = nodes_where(plan, [&](int node) {
    return !gpus.nodes[node].granted() && count(gpus.nodes[node]) > counted;
  });
  if (unsure.empty()) return;
  gpus.notices.emplace_back(
      fmt::format("{} granted {} without saying which, so on {} ranks may get another user's; "
                  "name them with -x CUDA_VISIBLE_DEVICES=LIST, or add --use-all-gpus if the job "
                  "has those nodes to itself",
                  granter.traits.title, count_of(counted, "GPU"), plan.name_nodes(unsure)),
      Cause::gpus_unnamed);
}

std::string advice_on_unused(const Plan& plan, int node, int granted) {
  const int each = plan.launch.gpus_per_rank;
  const int ranks = plan.ranks.local_size(node);
  std::vector<std::string> ways;
  if (const int fitting = granted / each; fitting > ranks) {
    ways.push_back(fmt::format("start {} ranks there", fitting));
    if (fitting > plan.nodes[node].slots) {
      ways.back() =
          fmt::format("{} or give -N {}", plan.scheduler->advice_on_slots(fitting), fitting);
    }
  }
  if (granted / ranks > each) {
    ways.push_back(fmt::format("give --gpus-per-rank {} if a rank uses several", granted / ranks));
  }
  ways.emplace_back("ask for fewer GPUs");
  return join(ways, ", or ");
}

void remark_on_unused(const Plan& plan, GpuPlan& gpus) {
  const auto dealt = [&](int node) {
    return plan.ranks.local_size(node) * plan.launch.gpus_per_rank;
  };
  const std::vector<int> idle = nodes_where(plan, [&](int node) {
    return gpus.nodes[node].granted() && count(gpus.nodes[node]) > dealt(node);
  });
  if (idle.empty()) return;
  const int first = idle.front();
  const int granted = count(gpus.nodes[first]);
  gpus.notices.emplace_back(
      fmt::format("granted GPUs are left unused on {} (ranks get {} of {}{}); {}",
                  plan.name_nodes(idle), dealt(first), granted,
                  idle.size() == 1 ? "" : " on " + plan.nodes[first].name,
                  advice_on_unused(plan, first, granted)),
      Cause::gpus_unused);
}

// Another vendor's list says nothing about the GPUs that NVML found.
bool overrides(const NodeGpus& grant, const NodeGpus& found) {
  return grant.binds_cuda() || found.granted() || found.tokens.empty();
}

void refuse_too_few(const std::vector<NodeGpus>& gpus, const Plan& plan) {
  const int each = plan.launch.gpus_per_rank;
  std::vector<int> nodes = nodes_where(
      plan, [&](int node) { return count(gpus[node]) > 0 && count(gpus[node]) < each; });
  if (nodes.empty()) return;
  const Error error(
      exit_status::bad_input,
      fmt::format("--gpus-per-rank is {}, but the job has only {} on {}{}", each,
                  count_of(count(gpus[nodes.front()]), "GPU"), plan.nodes[nodes.front()].name,
                  nodes.size() == 1
                      ? ""
                      : ", and too few on " + plan.name_nodes({nodes.begin() + 1, nodes.end()})),
      Cause::gpus_per_rank);
  throw GpuShortage(error, std::move(nodes));
}

void check_demand(const std::vector<GpuFinding>& findings, const Plan& plan, const Options& options,
                  GpuPlan& gpus) {
  refuse_too_few(gpus.nodes, plan);
  const int each = plan.launch.gpus_per_rank;
  std::vector<int> sharing;
  std::vector<int> without;
  for (int node = 0; node < plan.ranks.nodes(); ++node) {
    const int available = count(gpus.nodes[node]);
    if (available == 0) {
      if (!findings[node].is_left_out) without.push_back(node);
    } else if (plan.ranks.local_size(node) * each > available) {
      sharing.push_back(node);
    }
  }
  if (!sharing.empty()) {
    const int first = sharing.front();
    gpus.notices.emplace_back(
        fmt::format("ranks share GPUs on {} ({} and {}{})", plan.name_nodes(sharing),
                    count_of(plan.ranks.local_size(first), "rank"),
                    count_of(count(gpus.nodes[first]), "GPU"),
                    sharing.size() == 1 ? "" : " on " + plan.nodes[first].name),
        Cause::gpus_shared);
  }
  const std::vector<int> divided = nodes_where(plan, [&](int node) {
    return std::ranges::any_of(gpus.nodes[node].tokens, is_mig_instance);
  });
  if (!divided.empty() && each > 1) {
    gpus.notices.emplace_back(fmt::format("--gpus-per-rank deals out MIG instances on {}, but "
                                          "before driver R570 a process can use only one",
                                          plan.name_nodes(divided)),
                              Cause::gpus_per_rank);
  }
  if (!without.empty() && options.gpus_per_rank) {
    gpus.notices.emplace_back("--gpus-per-rank finds no GPU on " + plan.name_nodes(without),
                              Cause::gpus_per_rank);
  }
}

}  // namespace

GpuPlan plan_gpus(std::vector<GpuFinding> findings, const Plan& plan, const Options& options,
                  const Environment& environment) {
  GpuPlan gpus{std::vector<NodeGpus>(findings.size())};
  if (options.gpu_binding == GpuBinding::none) return gpus;

  // With an xrun on each node, -x speaks only for that node.
  for (size_t node = 0; node < plan.commands.size(); ++node) {
    const std::optional<NodeGpus> forced = read_gpu_grant(plan.commands[node].forced);
    if (forced && !findings[node].is_left_out && overrides(*forced, findings[node].found))
      findings[node] = {*forced};
  }
  if (const auto forced = read_gpu_grant(plan.launch.forced); forced && plan.commands.empty()) {
    for (size_t node = 0; node < findings.size(); ++node) {
      if (findings[node].is_left_out) continue;
      const NodeGpus& found = findings[node].found;
      gpus.nodes[node] = overrides(*forced, found) ? *forced : found;
    }
  } else {
    const std::optional<NodeGpus> own = read_gpu_grant(environment);
    bool job_has_grant = own && own->binds_cuda() && count(*own) > 0;
    const auto listed = plan.scheduler->gpus_by_host(plan.nodes, environment);
    for (size_t node = 0; node < findings.size(); ++node) {
      const GpuFinding& finding = findings[node];
      if (finding.is_left_out) continue;
      // The launcher's grant holds for its own host, however its agent was started.
      const bool use_own =
          own && plan.is_here[node] && !finding.found.granted() && overrides(*own, finding.found);
      gpus.nodes[node] = use_own ? *own : finding.found;
      if (!gpus.nodes[node].granted() && !listed.empty() && !listed[node].empty())
        gpus.nodes[node] = {NodeGpus::Source::scheduler, listed[node]};
      job_has_grant = job_has_grant || finding.job_holds > 0;
    }
    if (plan.scheduler != Scheduler::none && !options.use_all_gpus) {
      if (job_has_grant) refuse_ungranted(gpus.nodes, plan);
      for (const Scheduler* each : all_schedulers()) {
        if (const auto counted = each->granted_gpu_count(environment))
          compare_with_count(*each, *counted, plan, gpus);
      }
    }
    // A site that does not list this task's GPUs does not list the agents' either.
    if (own || !plan.scheduler->task_has_gpus(environment)) {
      compare_with_holdings(findings, plan, environment, gpus.notices);
    }
    // Inside a rank, the other GPUs are its neighbours'.
    if (plan.scheduler != Scheduler::none && !environment.contains("XRUN_RANK")) {
      remark_on_unused(plan, gpus);
    }
  }
  check_demand(findings, plan, options, gpus);
  return gpus;
}

}  // namespace xrun
