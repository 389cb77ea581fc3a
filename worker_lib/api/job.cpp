#include "worker_lib/api/job.hpp"

#include "worker_lib/core/find_world.hpp"

namespace xrun::worker {

Job::Job(const Environment& environment, std::optional<Duration> own_stall_timeout)
    : world(find_world(environment)),
      first_error(world,
                  [this](int rank, uint64_t id) { return switchboard->has_retired(rank, id); }),
      stall_timeout(own_stall_timeout.value_or(
          world.rendezvous ? world.rendezvous->welcome().stall_timeout : 0s)),
      fork_guard([this] {
        is_disowned = true;
        if (world.rendezvous) world.rendezvous->close();
      }) {
  if (world.size() > 1) attempt([this] { switchboard.emplace(world); });
}

}  // namespace xrun::worker
