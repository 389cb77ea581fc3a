#include "launcher/plan/extra_launchers.hpp"

#include <algorithm>

#include "common/os/environment.hpp"
#include "scheduler_adapters/schedulers.hpp"

namespace xrun {
namespace {

// One xrun on each node may be meant, so this ends nothing.
ExtraLaunchers warn_under_mpirun(const Environment& environment) {
  const int rank = std::max(number_in(environment, "OMPI_COMM_WORLD_RANK").value_or(-1),
                            number_in(environment, "PMI_RANK").value_or(-1));
  if (rank != 1) return {};
  return {false,
          "mpirun started xrun several times, and each runs the whole job; leave out mpirun, since "
          "xrun starts the ranks itself"};
}

}  // namespace

ExtraLaunchers check_for_extra_launchers(const Environment& environment) {
  if (environment.contains("XRUN_RANK")) return {};
  const auto in_tasks = detect_scheduler(environment)->find_extra_launchers(environment);
  return in_tasks ? *in_tasks : warn_under_mpirun(environment);
}

}  // namespace xrun
