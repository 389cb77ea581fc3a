#include "agent/frontends/mpi/subprocess_watch.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "agent/inspection/rank_processes.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

// A job in which every rank starts such a subprocess can run.
constexpr Duration time_for_other_subprocesses = 3s;
// Just before the launcher names the ranks that are awaited.
constexpr Duration explain_wait_after = 9s;

constexpr std::string_view subprocess_advice =
    "to run it alone, start it with 'xrun -H localhost -np 1'";

// Whether it is not the rank's own program, which may be under scripts and containers.
bool is_under_ranks_program(const ProcessFacts& caller, int rank, const std::string& job_id) {
  const std::vector<ProcessFacts> all = list_processes();
  std::vector<pid_t> ancestors;
  for (pid_t pid = caller.parent; pid != getpid();) {
    const auto found = std::ranges::find(all, pid, &ProcessFacts::pid);
    if (found == all.end() || ancestors.size() == all.size()) return false;
    ancestors.push_back(pid);
    pid = found->parent;
  }
  if (ancestors.empty()) return false;
  std::vector<RankStatus> status(1);
  status[0].rank = rank;
  status[0].pid = ancestors.back();
  look_at_processes(job_id, /*job_size=*/0, {}, status);
  return std::ranges::count(ancestors, status[0].pid) > 0;
}

}  // namespace

SubprocessWatch::SubprocessWatch(MpiNode& node, int rank, const MpiWorld& awaited,
                                 const MpiWorld* earlier)
    : node_(node), rank_(rank), awaited_(awaited), earlier_(earlier), timer_(node.loop) {
  timer_.start(time_for_other_subprocesses, [this] {
    if (overlaps()) return refuse();
    // A rank that is not in MPI itself may be a wrapper, whose peers are merely late.
    timer_.start(explain_wait_after - time_for_other_subprocesses, [this] { explain(); });
  });
}

void SubprocessWatch::world_formed() const {
  // The news that an Open MPI program has ended can come after the next one's first bytes.
  if (!overlaps() || !earlier_->process_of(rank_)) return;
  node_.to_parent(encode(Notice{
      "mpi at once", fmt::format("{} runs two MPI programs at once, which may crash "
                                 "or join the wrong world; run them in turn, or as separate jobs",
                                 node_.name_rank(rank_))}));
}

void SubprocessWatch::refuse() const {
  const std::optional<ProcessFacts> caller = awaited_.process_of(rank_);
  awaited_.end_job(
      mpi_misuse_status, rank_,
      fmt::format("is already in MPI, and its subprocess{} called MPI_Init too, which would wait "
                  "for every other rank to do the same; {}",
                  caller ? " " + quote(caller->command) : "", subprocess_advice));
}

void SubprocessWatch::explain() const {
  const std::optional<ProcessFacts> caller = awaited_.process_of(rank_);
  if (!caller || !is_under_ranks_program(*caller, rank_, node_.job_id)) return;
  node_.to_parent(encode(
      Notice{"mpi subprocess",
             fmt::format("{} called MPI_Init in its subprocess {}, which waits for every other "
                         "rank to do the same; {}",
                         node_.name_rank(rank_), quote(caller->command), subprocess_advice)}));
}

}  // namespace xrun
