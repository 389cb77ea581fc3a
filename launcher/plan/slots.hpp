// How far a host's slots stretch, where the user or the scheduler left room for doubt.
#pragma once

#include <optional>
#include <string>

#include "launcher/plan/options.hpp"

namespace xrun {

int64_t count_slots(const std::vector<Host>& hosts);

// Jobs for GPUs often ask for one task on each node, and leave the ranks to their launcher.
void stretch_schedulers_slots(Allocation& allocation, std::optional<int64_t> ranks,
                              const Options& options, const Environment& environment);

// In a scheduler's job, hosts that the user named with no count take `ranks` as the job's slots
// there allow.
void borrow_schedulers_slots(Allocation& allocation, int64_t ranks, const Environment& environment);

// If one rank on each of them would leave the job's slots there unused.
std::optional<std::string> remark_on_missing_counts(const Allocation& allocation,
                                                    const Environment& environment);

}  // namespace xrun
