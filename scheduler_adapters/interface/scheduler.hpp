// To add a scheduler, define its reader in a file of its own and list it in allocation.cpp.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "common/os/environment.hpp"
#include "scheduler_adapters/hosts/allocation.hpp"

namespace xrun {

struct SchedulerReader {
  Scheduler scheduler;
  std::string_view name;
  bool (*has_allocation)(const Environment&);
  // Called only where has_allocation holds.
  Allocation (*read)(const Environment&);
};

extern const SchedulerReader slurm_reader;
extern const SchedulerReader sge_reader;
extern const SchedulerReader pbs_reader;
extern const SchedulerReader lsf_reader;

// Refers into an Environment. One that is not set is false, and has only its name.
struct Variable {
  std::string name;
  std::string_view value;

  explicit operator bool() const { return !value.empty(); }
};

// The first of them that is set and not blank.
Variable first_variable(const Environment& environment,
                        std::initializer_list<std::string_view> names);

// "SGE job 7", or "the SGE job" with no id.
std::string describe_job(std::string_view scheduler, const Variable& job_id);

}  // namespace xrun
