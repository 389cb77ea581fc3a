#include "agent/binding/rank_binding.hpp"

#include <fmt/core.h>

#include <set>

#include "agent/binding/cpu_binding.hpp"
#include "agent/binding/gpu_binding.hpp"
#include "agent/binding/gpus.hpp"
#include "agent/binding/thread_shares.hpp"
#include "common/gpu/nccl_settings.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

struct RankGpus {
  CpuList near_cpus;  // empty unless known for all of them
  std::string description = "no GPU";
};

std::string describe(const std::string& token, const GpuMatch& match) {
  if (match.gpu == nullptr)
    return fmt::format("GPU {} (not identified: {})", token, match.why_unknown);
  return fmt::format("GPU {}({}, bus {}{})", token == match.uuid ? "" : token + " ", match.uuid,
                     match.gpu->bus_id.empty() ? "unknown" : match.gpu->bus_id,
                     match.gpu->near_cpus.empty() ? ", near CPUs unknown" : "");
}

RankGpus locate(const std::vector<std::string>& tokens, const Environment& environment) {
  std::set<int> near;
  bool all_known = true;
  std::vector<std::string> descriptions;
  for (const std::string& token : tokens) {
    const GpuMatch match = match_gpu(token, environment, usable_gpus());
    descriptions.push_back(describe(token, match));
    all_known = all_known && match.gpu != nullptr && !match.gpu->near_cpus.empty();
    if (all_known) near.insert(match.gpu->near_cpus.begin(), match.gpu->near_cpus.end());
  }
  return {all_known ? CpuList(near.begin(), near.end()) : CpuList{}, join(descriptions, ", ")};
}

void keep_nccl_on_interface(const NodeAddress& node, std::vector<RankPlan>& plans) {
  // Programs can differ in this, and finding out reads files.
  std::map<std::optional<std::string>, Environment> by_users_choice;
  for (RankPlan& plan : plans) {
    Environment& environment = plan.process.environment;
    const auto [entry, is_new] =
        by_users_choice.try_emplace(lookup(environment, "NCCL_SOCKET_IFNAME"));
    if (is_new)
      entry->second =
          nccl_interface_settings(environment, node.interface, node.address, node.other_interfaces);
    environment.insert(entry->second.begin(), entry->second.end());
  }
}

// OpenMP, BLAS and PyTorch would each start a thread for every CPU that the rank may run on.
void limit_threads(const CpuList& allowed, std::vector<RankPlan>& plans) {
  if (plans.size() < 2) return;
  std::vector<CpuList> bound;
  bound.reserve(plans.size());
  for (const RankPlan& plan : plans) bound.push_back(plan.process.cpus);
  // Reading the quota takes time, and it cannot lower a share of one.
  const bool crowded =
      plans.size() >= allowed.size() && std::ranges::all_of(bound, &CpuList::empty);
  const auto shares = share_threads(
      bound, allowed, crowded ? static_cast<int>(allowed.size()) : usable_cpu_count());
  for (size_t i = 0; i < plans.size(); ++i) {
    const std::optional<int> share = shares[i];
    Environment& environment = plans[i].process.environment;
    if (!share || environment.contains("OMP_NUM_THREADS")) continue;
    environment["OMP_NUM_THREADS"] = environment[thread_share_variable] = std::to_string(*share);
  }
}

// Neighbours that have the same get one line.
std::vector<std::string> report(const std::vector<RankPlan>& plans, const CpuList& allowed,
                                const std::vector<RankCpus>& cpus,
                                const std::vector<RankGpus>& gpus) {
  const auto describe_rank = [&](size_t i) {
    const std::string_view why = cpus[i].why_unbound;
    if (!cpus[i].cpus.empty()) {
      return fmt::format("CPUs {}, {}", fold_numbers(cpus[i].cpus), gpus[i].description);
    }
    return fmt::format("CPUs {} (not bound{}{}), {}", fold_numbers(allowed),
                       why.empty() ? "" : ": ", why, gpus[i].description);
  };
  std::vector<std::string> lines;
  for (size_t i = 0; i < plans.size();) {
    const std::string text = describe_rank(i);
    std::vector<int> ranks;
    while (i < plans.size() && describe_rank(i) == text) ranks.push_back(plans[i++].rank);
    lines.push_back(
        fmt::format(fmt::runtime(ranks.size() == 1 ? "rank {} has {}" : "ranks {} have {}"),
                    fold_numbers(ranks), text));
  }
  return lines;
}

}  // namespace

void apply_own_settings(const Program& program, ProcessSpec& process) {
  for (const auto& [name, value] : program.own_variables) process.environment[name] = value;
  if (program.directory.empty()) return;
  process.directory = process.environment["PWD"] = program.directory;
}

std::vector<std::string> finish_binding(const Launch& launch, const NodeAddress& node,
                                        const NodeGpus& gpus, std::vector<RankPlan>& plans) {
  const CpuPlacement placement = placement_on(node.host, launch.cpus);
  const bool reporting = launch.verbose || launch.cpus.report;
  std::vector<RankGpus> located(plans.size());
  std::vector<CpuList> near_gpus(plans.size());
  if (launch.gpu_binding == GpuBinding::none) {
    located.assign(plans.size(), {.description = "GPUs left alone"});
  } else if (!gpus.tokens.empty() && (reporting || follows_gpus(placement))) {
    const bool ask_for_bus_order = bus_order_is_harmless(gpus, usable_gpus());
    for (int i = 0; i < std::ssize(plans); ++i) {
      Environment& environment = plans[i].process.environment;
      if (ask_for_bus_order) environment.emplace("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
      located[i] = locate(gpus_of_rank(launch, gpus, i), environment);
      near_gpus[i] = located[i].near_cpus;
    }
  }

  const CpuList allowed = allowed_cpus();
  const std::vector<RankCpus> cpus = needs_topology(placement, allowed, near_gpus)
                                         ? deal_cpus(placement, read_topology(allowed), near_gpus)
                                         : std::vector<RankCpus>(plans.size());
  for (size_t i = 0; i < plans.size(); ++i) plans[i].process.cpus = cpus[i].cpus;
  if (placement.unit_to_count != CpuUnit::none) {
    const size_t units = read_topology(allowed).units(placement.unit_to_count).size();
    for (RankPlan& plan : plans)
      plan.process.environment[unit_count_variable] = std::to_string(units);
  }
  if (launch.frameworks.enabled) limit_threads(allowed, plans);
  keep_nccl_on_interface(node, plans);
  return reporting ? report(plans, allowed, cpus, located) : std::vector<std::string>{};
}

}  // namespace xrun
