#include "launcher/plan/slots.hpp"

#include <algorithm>
#include <numeric>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/gpu_grant.hpp"

namespace xrun {
namespace {

// Adds slots evenly until there are `ranks`, giving no host more than it has in `widest`.
void widen(Allocation& allocation, const Allocation& widest, int64_t ranks) {
  std::vector<size_t> open(allocation.hosts.size());
  std::iota(open.begin(), open.end(), 0);
  const auto is_full = [&](size_t i) { return allocation.hosts[i].slots >= widest.hosts[i].slots; };
  int64_t missing = ranks - count_slots(allocation.hosts);
  while (missing > 0 && !open.empty()) {
    std::erase_if(open, is_full);
    for (size_t at = 0; at < open.size() && missing > 0; ++at, --missing)
      ++allocation.hosts[open[at]].slots;
  }
}

// The same hosts, where those with no count have the job's slots, under the job's name.
Allocation with_schedulers_slots(Allocation named, const Environment& environment) {
  if (std::ranges::all_of(named.hosts, &Host::is_counted)) return named;
  std::optional<Allocation> job;
  try {
    job = read_scheduler_allocation(environment);
  } catch (const Error&) {
    // Naming the hosts is the way past an allocation that cannot be read.
  }
  if (!job) return named;
  HostIndex index;
  for (const Host& host : job->hosts) index.add(host.name);
  for (Host& host : named.hosts) {
    const std::optional<size_t> found = host.is_counted ? std::nullopt : index.find(host.name);
    if (found) host.slots = std::max(host.slots, job->hosts[*found].slots);
  }
  named.source = job->source;
  return named;
}

Allocation with_slot_for_each_gpu(Allocation job, const Options& options,
                                  const Environment& environment) {
  const std::optional<NodeGpus> grant = read_gpu_grant(environment);
  const int granted_here = grant ? static_cast<int>(grant->tokens.size()) : 0;
  for (Host& host : job.hosts) {
    const int gpus = host.gpus > 0 ? host.gpus : granted_here;
    host.slots = std::max(host.slots, gpus / options.gpus_per_rank.value_or(1));
  }
  return job;
}

}  // namespace

int64_t count_slots(const std::vector<Host>& hosts) {
  int64_t slots = 0;
  for (const Host& host : hosts) slots += host.slots;
  return slots;
}

void stretch_schedulers_slots(Allocation& allocation, std::optional<int64_t> ranks,
                              const Options& options, const Environment& environment) {
  const PlacementRules& rules = options.placement;
  if (rules.oversubscribe || rules.wrap || rules.fills_units()) return;
  std::vector<Host>& hosts = allocation.hosts;
  if (!rules.per_node) {
    if (ranks <= count_slots(allocation.hosts)) return;
    const Allocation widest = with_slot_for_each_gpu(allocation, options, environment);
    if (ranks <= count_slots(widest.hosts)) widen(allocation, widest, ranks.value_or(0));
    return;
  }
  if (std::ranges::all_of(hosts, [&](const Host& host) { return host.slots >= *rules.per_node; }))
    return;
  // On a login node, no variable need show the job's GPUs.
  const bool has_one_each = count_slots(allocation.hosts) == std::ssize(hosts);
  const Allocation widest = with_slot_for_each_gpu(allocation, options, environment);
  for (size_t i = 0; i < hosts.size(); ++i) {
    if (has_one_each || widest.hosts[i].slots >= *rules.per_node) hosts[i].is_counted = false;
  }
}

void borrow_schedulers_slots(Allocation& allocation, int64_t ranks,
                             const Environment& environment) {
  if (ranks <= count_slots(allocation.hosts)) return;
  widen(allocation, with_schedulers_slots(allocation, environment), ranks);
}

std::optional<std::string> remark_on_missing_counts(const Allocation& allocation,
                                                    const Environment& environment) {
  if (count_slots(allocation.hosts) > std::ssize(allocation.hosts)) return std::nullopt;
  const Allocation job = with_schedulers_slots(allocation, environment);
  if (count_slots(job.hosts) == count_slots(allocation.hosts)) return std::nullopt;
  return fmt::format(
      "{0} gives no slot counts, so the job has only {1}, though {2} has {3} slots there; give -np "
      "{3}, or leave out the host file",
      allocation.source, count_of(count_slots(allocation.hosts), "rank"), job.source,
      count_slots(job.hosts));
}

}  // namespace xrun
