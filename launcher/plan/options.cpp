#include "launcher/plan/options.hpp"

namespace xrun {

NamedLimit Options::time_to_wait_for_hosts() const {
  if (torchrun.join && torchrun.join->timeout) return {*torchrun.join->timeout, "--rdzv-conf"};
  if (membership.elastic_timeout) return {*membership.elastic_timeout, "--elastic-timeout"};
  const bool depends_on_others = torchrun.join || membership.discovery_script;
  return {start_timeout_is_chosen || !depends_on_others ? start_timeout : 10min, "--start-timeout"};
}

NamedLimit Options::time_to_wait_for_first_hosts() const {
  const NamedLimit own = time_to_wait_for_hosts();
  const bool is_sooner = timeout > 0s && (own.time == 0s || timeout < own.time);
  return is_sooner ? NamedLimit{timeout, "--timeout"} : own;
}

std::string_view Options::obstacle_to_growth() const {
  if (programs.size() > 1) return "several programs";
  if (placement.rank_file || placement.sequential) return "a host for each rank";
  const bool counts_cpus = placement.fills_units() || placement.needs_units() ||
                           placement.slot_unit != CpuUnit::none || cpus.cores_per_rank > 1;
  return counts_cpus                 ? "a layout by sockets or cores"
         : placement.skips_this_host ? "--nolocal"
                                     : "";
}

}  // namespace xrun
