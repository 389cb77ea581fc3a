#include "scheduler_adapters/hosts/allocation.hpp"

#include <array>

#include "scheduler_adapters/interface/scheduler.hpp"

namespace xrun {
namespace {

// The first that applies wins. Slurm leads since some of its sites imitate the others' variables.
constexpr std::array readers = {&slurm_reader, &sge_reader, &pbs_reader, &lsf_reader};

const SchedulerReader* find_reader(const Environment& environment) {
  for (const SchedulerReader* reader : readers) {
    if (reader->has_allocation(environment)) return reader;
  }
  return nullptr;
}

}  // namespace

std::string_view scheduler_name(Scheduler scheduler) {
  for (const SchedulerReader* reader : readers) {
    if (reader->scheduler == scheduler) return reader->name;
  }
  return "none";
}

Scheduler detect_scheduler(const Environment& environment) {
  const SchedulerReader* reader = find_reader(environment);
  return reader != nullptr ? reader->scheduler : Scheduler::none;
}

std::optional<Allocation> read_scheduler_allocation(const Environment& environment) {
  const SchedulerReader* reader = find_reader(environment);
  if (reader == nullptr) return std::nullopt;
  return reader->read(environment);
}

}  // namespace xrun
