// The list of schedulers, and what is asked of all of them.
#pragma once

#include "scheduler_adapters/interface/scheduler.hpp"

namespace xrun {

std::span<const Scheduler* const> all_schedulers();

// These two give Scheduler::none if there is none. A job id alone is not an allocation.
const Scheduler* detect_scheduler(const Environment& environment);
const Scheduler* find_scheduler(std::string_view name);

// Nothing outside a scheduler's job.
std::optional<Allocation> read_scheduler_allocation(const Environment& environment);

// The rest need no allocation, since a task's variables may not describe one.

// Also for a job with no list of hosts, such as SGE's without -pe. Scheduler::none outside a job.
const Scheduler* scheduler_of_job(const Environment& environment);
// The scheduler has run this job before, and has requeued it.
bool is_rerun(const Environment& environment);
// Empty if no scheduler says.
std::string host_name_in_scheduler(const Environment& environment);
// If so, the scheduler's signals may reach this process and its children directly.
bool is_scheduler_task(const Environment& environment);
// True in a task that its scheduler leaves running when it suspends the job.
bool must_follow_suspension(const Environment& environment);

}  // namespace xrun
