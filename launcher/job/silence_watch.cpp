#include "launcher/job/silence_watch.hpp"

#include <algorithm>

#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr size_t most_ranks_compared = 1024;

Duration hint_time_of(const Plan& plan) {
  constexpr std::string_view name = "XRUN_OPT_IDLE_HINT";
  const std::string text = value_for_ranks(plan.launch, name);
  if (text.empty()) return 2min;
  const std::optional<Duration> time = parse_duration(text);
  if (!time) refuse_input("{} takes a time such as 90, 5m or 1h, not {}", name, quote(text));
  return *time == 0s ? 0s : std::max<Duration>(*time, 200ms);
}

// Two ranks that differ have no majority to go by, and may just be two tasks.
bool is_pair(const RankStatuses& statuses) {
  return std::ranges::count_if(statuses.ranks, [](const auto& each) { return !each.second.end; }) ==
         2;
}

// Calls that can be seen say more than stacks do, and without pausing the ranks.
bool is_worth_comparing(const Plan& plan, const RankStatuses& statuses) {
  const auto has_own_warning = [](const auto& each) {
    return is_in_known_wait(each.second) || each.second.is_waiting;
  };
  const auto is_on_its_own = [](const auto& each) { return !each.second.has_sockets; };
  if (is_pair(statuses) && std::ranges::any_of(statuses.ranks, is_on_its_own)) return false;
  return plan.launch.frameworks.watch && plan.launch.programs.size() == 1 &&
         statuses.ranks.size() > 1 && statuses.ranks.size() <= most_ranks_compared &&
         statuses.calls.busy.empty() && std::ranges::none_of(statuses.ranks, has_own_warning) &&
         std::ranges::none_of(statuses.calls.cohorts, &GroupId::checks_itself, &Cohort::group);
}

}  // namespace

SilenceWatch::SilenceWatch(const EventLoop& loop, std::string job_id, Handlers handlers)
    : job_id_(std::move(job_id)),
      handlers_(std::move(handlers)),
      hint_time_(hint_time_of(handlers_.plan())),
      timer_(loop) {
  if (hint_time_ > 0s) wait();
}

void SilenceWatch::wait() {
  timer_.start(interval(), [this] {
    if (is_silent()) return handlers_.query(false, std::bind_front(&SilenceWatch::look, this));
    is_broken_ = false;
    silent_intervals_ = 0;
    next_comparison_ = Idleness::intervals_needed;
    idleness_.reset();
    wait();
  });
}

// It has not come here, but the agents know when they last read some.
void SilenceWatch::note_hidden_output(const RankStatuses& statuses) {
  const auto has_just_written = [this](const auto& each) {
    return !each.second.last_line.empty() && each.second.silent_for < interval();
  };
  if (handlers_.plan().launch.streams.drops_hidden_output &&
      std::ranges::any_of(statuses.ranks, has_just_written))
    end_silence();
}

void SilenceWatch::look(const RankStatuses& statuses) {
  note_hidden_output(statuses);
  if (!is_silent()) return wait();
  if (idleness_.has_lasted(statuses, interval()) && !std::exchange(has_hinted_, true)) {
    handlers_.say(fmt::format(
        "every rank has been idle and silent for {}; to see where, run on {}: xrun --status {} "
        "--stacks",
        format_duration(hint_time_), this_host_name(), job_id_));
  }
  if (++silent_intervals_ < next_comparison_ || !is_worth_comparing(handlers_.plan(), statuses))
    return wait();
  // Taking stacks pauses the ranks, so a job that is silent by nature has it done less and less.
  next_comparison_ = 2 * silent_intervals_;
  stacks_ = {};
  sample_stacks();
}

void SilenceWatch::sample_stacks() {
  handlers_.query(true, [this](const RankStatuses& statuses) {
    note_hidden_output(statuses);
    if (!is_silent() || !statuses.calls.busy.empty() || !stacks_.add(statuses)) return wait();
    if (!stacks_.is_complete())
      return timer_.start(interval() / StackComparison::samples_needed,
                          [this] { sample_stacks(); });
    wait();
    const std::vector<int> odd = stacks_.odd_ranks();
    if (std::exchange(named_, odd) == odd) return;
    const Plan& plan = handlers_.plan();
    handlers_.say(fmt::format("the job has printed nothing for over {}, and {} {}",
                              format_duration(hint_time_), plan.name_ranks(odd),
                              is_pair(statuses) ? "stay in different places"
                                                : fmt::format("{} never where the other ranks are",
                                                              odd.size() == 1 ? "is" : "are")));
    for (const std::string& line : stacks_.describe(plan)) handlers_.say("  " + line);
  });
}

}  // namespace xrun
