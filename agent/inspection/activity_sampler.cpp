#include "agent/inspection/activity_sampler.hpp"

#include <algorithm>
#include <utility>

#include "agent/process/descendants.hpp"

namespace xrun {
namespace {

Doing doing_of(const RankStatus& rank, pid_t program) {
  if (rank.phase == RankPhase::starting) return Doing::unstarted;
  const std::optional<ProcessFacts> process = facts_of_process(program);
  // Not 't', which is also a rank whose stack xrun is taking.
  if ((process && process->state == 'T') || rank.is_in_debugger) return Doing::stopped;
  switch (rank.phase) {
    case RankPhase::running: return Doing::before_init;
    case RankPhase::in_init: return Doing::in_init;
    case RankPhase::in_fence: return Doing::waiting;
    default: return Doing::running;
  }
}

}  // namespace

Duration sampling_interval(Duration age, int job_size, int local_size) {
  // A lost node takes no more than this of its history with it.
  constexpr Duration longest = 128 * Activity::shortest_interval;
  // As fine as the page can show, at 10,000 readings a second for the root and 500 for an agent.
  const Duration wanted = std::max({age / 512, job_size * 1ms / 10, local_size * 2ms});
  Duration interval = Activity::shortest_interval;
  while (interval < std::min(wanted, longest)) interval *= 2;
  return interval;
}

ActivitySampler::ActivitySampler(const EventLoop& loop, std::string job_id, int job_size,
                                 int local_size, Handlers handlers)
    : job_size_(job_size),
      local_size_(local_size),
      handlers_(std::move(handlers)),
      libxrun_(std::move(job_id)),
      timer_(loop) {
  schedule();
}

void ActivitySampler::schedule() {
  const Duration now = age();
  const Duration interval = sampling_interval(now, job_size_, local_size_);
  timer_.start(interval - now % interval, [this] {
    sample();
    schedule();
  });
}

void ActivitySampler::rank_wrote(int rank, Stream stream, std::string_view bytes) {
  if (bytes.empty()) return;
  Rank& writer = ranks_[rank];
  if (writer.open_line.value_or(stream) != stream) add_to_tail(writer.output, "\n");
  add_to_tail(writer.output, bytes);
  writer.open_line = bytes.ends_with('\n') ? std::nullopt : std::optional(stream);
}

void ActivitySampler::finish() {
  timer_.cancel();
  sample();
}

void ActivitySampler::sample() {
  const Duration now = age();
  Activity activity{.from = std::exchange(sampled_, now)};
  const std::map<int, LibxrunMeters::Reading> readings = libxrun_.read(handlers_.libxrun_clients());
  for (const RankStatus& status : handlers_.glance()) {
    Rank& rank = ranks_[status.rank];
    const Duration lasted = std::max(0ms, rank.ended.value_or(now) - activity.from);
    if (lasted == 0s && rank.output.empty()) continue;
    const auto found = readings.find(status.rank);
    const auto in_libxrun =
        found != readings.end() ? found->second : LibxrunMeters::Reading{status.pid};
    const Duration total = status.meter.value_or(CallMeter()).waited;
    const Duration waited =
        in_libxrun.waited + std::max(0ms, total - std::exchange(rank.watched_wait, total));
    if (!rank.ended) {
      rank.doing = doing_of(status, in_libxrun.pid);
    } else if (rank.doing != Doing::before_init) {
      rank.doing = rank.doing == Doing::unstarted ? Doing::before_init : Doing::running;
    }
    activity.ranks.push_back({status.rank, rank.doing, lasted,
                              std::min(waited, lasted + RankActivity::most_wait_in_arrears),
                              std::exchange(rank.output, {})});
  }
  if (!activity.ranks.empty()) handlers_.to_parent(encode(activity));
}

}  // namespace xrun
