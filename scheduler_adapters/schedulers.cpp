#include "scheduler_adapters/schedulers.hpp"

#include <algorithm>

namespace xrun {

#define XRUN_SCHEDULER(name) const Scheduler& name##_scheduler();
#include "schedulers.def"
#undef XRUN_SCHEDULER

std::span<const Scheduler* const> all_schedulers() {
  static const Scheduler* const all[] = {
#define XRUN_SCHEDULER(name) &name##_scheduler(),
#include "schedulers.def"
#undef XRUN_SCHEDULER
  };
  return all;
}

const Scheduler* detect_scheduler(const Environment& environment) {
  for (const Scheduler* scheduler : all_schedulers()) {
    if (scheduler->has_allocation(environment)) return scheduler;
  }
  return Scheduler::none;
}

const Scheduler* find_scheduler(std::string_view name) {
  for (const Scheduler* scheduler : all_schedulers()) {
    if (scheduler->traits.name == name) return scheduler;
  }
  return Scheduler::none;
}

std::optional<Allocation> read_scheduler_allocation(const Environment& environment) {
  const Scheduler* scheduler = detect_scheduler(environment);
  if (scheduler == Scheduler::none) return std::nullopt;
  return scheduler->read_allocation(environment);
}

const Scheduler* scheduler_of_job(const Environment& environment) {
  const Scheduler* with_hosts = detect_scheduler(environment);
  if (with_hosts != Scheduler::none) return with_hosts;
  for (const Scheduler* scheduler : all_schedulers()) {
    if (scheduler->is_task(environment)) return scheduler;
  }
  return Scheduler::none;
}

bool is_rerun(const Environment& environment) {
  const std::string_view name = scheduler_of_job(environment)->traits.time_limit.rerun_variable;
  return number_in(environment, name) > 0;
}

std::string host_name_in_scheduler(const Environment& environment) {
  for (const Scheduler* scheduler : all_schedulers()) {
    const Variable name = first_variable(environment, {scheduler->traits.host_name_variable});
    if (name) return std::string(name.value);
  }
  return "";
}

bool is_scheduler_task(const Environment& environment) {
  return std::ranges::any_of(all_schedulers(),
                             [&](const Scheduler* each) { return each->is_task(environment); });
}

bool must_follow_suspension(const Environment& environment) {
  return std::ranges::any_of(all_schedulers(), [&](const Scheduler* each) {
    return each->traits.suspends_only_first_host && each->is_task(environment);
  });
}

}  // namespace xrun
