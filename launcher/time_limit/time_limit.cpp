#include "launcher/time_limit/time_limit.hpp"

#include <algorithm>
#include <csignal>

#include "common/error.hpp"
#include "common/os/process.hpp"
#include "scheduler_adapters/schedulers.hpp"

namespace xrun {
namespace {

using std::chrono::seconds;
using std::chrono::system_clock;
using Ranks = RunHistory::Ranks;
using State = JobStanding::State;

// A limit that has moved by less is not worth a second warning.
constexpr Duration least_extension = 5s;
constexpr Duration time_between_looks_at_suspension = 10s;
constexpr Duration timer_slack = 50ms;
constexpr timespec time_for_scheduler_to_end_script{.tv_sec = 20};

std::string roughly(Duration time) {
  if (time >= 10min) return format_duration(std::chrono::round<std::chrono::minutes>(time));
  return format_duration(time < 1s ? time : std::chrono::round<seconds>(time));
}

}  // namespace

TimeLimit::TimeLimit(const EventLoop& loop, const Options& options, const Environment& environment,
                     Handlers handlers)
    : loop_(loop),
      options_(options),
      environment_(environment),
      scheduler_(*scheduler_of_job(environment)),
      handlers_(std::move(handlers)),
      timer_(loop),
      kill_timer_(loop) {}

void TimeLimit::begin() {
  if (!is_wanted()) return;
  began_ = Clock::now();
  standing_.limit = scheduler_.limit_at_start(environment_);
  if (scheduler_.traits.time_limit.is_read) return ask_in_background();
  take_standing(ask());
}

void TimeLimit::attempt_began() {
  if (!is_wanted()) return;
  if (attempts_++ == 0) ranks_began_ = Clock::now();
  history_.ranks = Ranks::not_warned;
  // Not now, because the launch has yet to be sent.
  if (has_asked_) timer_.start(0s, [this] { review(); });
}

void TimeLimit::attempt_ended() {
  if (has_asked_ && !since_warning_) timer_.start(0s, [this] { review(); });
}

void TimeLimit::interrupted(int signal) {
  if (history_.ending_signal == 0 || signal != SIGTERM) history_.ending_signal = signal;
  if (will_requeue() && scheduler_.traits.time_limit.may_change) ask_in_background();
}

bool TimeLimit::keeps_back(const Frame& frame) {
  if (frame.type != Stop::type || !since_warning_ || !may_keep_stop_) return false;
  kept_stop_ = frame;
  return true;
}

void TimeLimit::release_stop() {
  may_keep_stop_ = false;
  if (const std::optional<Frame> stop = std::exchange(kept_stop_, {})) handlers_.broadcast(*stop);
}

std::string TimeLimit::job_name() const {
  return fmt::format("{} job {}", scheduler_.traits.title, scheduler_.job_id(environment_));
}

std::optional<Duration> TimeLimit::lead() const {
  return options_.checkpoint_signal != 0 ? std::optional(options_.checkpoint_lead) : std::nullopt;
}

std::optional<TimeLimit::Limit> TimeLimit::nearest_limit() const {
  std::optional<Limit> nearest;
  if (options_.timeout > 0s) nearest = {time_until(began_ + options_.timeout), "--timeout"};
  if (!standing_.limit) return nearest;
  const Duration left =
      std::max(0ms, std::chrono::ceil<Duration>(*standing_.limit - system_clock::now()));
  if (nearest && nearest->left <= left) return nearest;
  return Limit{left, fmt::format("{}'s time limit", scheduler_.traits.title)};
}

RunHistory TimeLimit::history() const {
  RunHistory run = history_;
  const int signal = options_.checkpoint_signal;
  // After a restart, the signal may just have come before the program could handle it.
  if (run.ranks == Ranks::warned && signal != 0 && attempts_ == 1 && !has_stopped_ranks_ &&
      handlers_.has_killed_a_rank(signal)) {
    run.fatal_signal = signal;
  }
  return run;
}

JobStanding TimeLimit::ask() const {
  try {
    return scheduler_.ask_for_standing(environment_);
  } catch (const Error& error) {
    return {.why_limit_is_unknown = error.what()};
  }
}

void TimeLimit::ask_in_background() {
  thread_.run([this] { loop_.post([this, standing = ask()] { take_standing(standing); }); });
}

// An answer that fails to come takes nothing away from the earlier ones.
void TimeLimit::note(JobStanding standing) {
  if (!standing.why_limit_is_unknown.empty()) standing.limit = standing_.limit;
  if (standing.requeue_obstacle.empty()) standing.requeue_obstacle = standing_.requeue_obstacle;
  standing_ = std::move(standing);
}

void TimeLimit::take_standing(JobStanding standing) {
  note(std::move(standing));
  if (!std::exchange(has_asked_, true)) remark_on_first_answer(handlers_.say);
  requeue_if_evicted();
  review();
}

void TimeLimit::remark_on_first_answer(const Say& say) const {
  if (options_.requeue && !standing_.requeue_obstacle.empty())
    say("--requeue has no effect: " + standing_.requeue_obstacle);
  if (!has_work()) return;
  const std::optional<Limit> limit = nearest_limit();
  if (!standing_.why_limit_is_unknown.empty() && !standing_.limit) {
    say(fmt::format("cannot read {}'s time limit: {}; {}", scheduler_.traits.title,
                    standing_.why_limit_is_unknown,
                    limit ? "going by --timeout" : "give it as --timeout"));
  } else if (!limit && options_.checkpoint_signal != 0) {
    say("--checkpoint-signal has no effect: the job has no time limit, and no --timeout");
  } else if (limit && options_.verbose) {
    say(fmt::format("{} is in {}", limit->name, roughly(limit->left)));
  }
}

// The scheduler is asked again before each step, since the limit may have been raised, or the job
// suspended.
void TimeLimit::review() {
  const bool is_ending = standing_.state == State::evicted || standing_.state == State::requeued ||
                         standing_.state == State::cancelled || history_.ending_signal != 0;
  if (is_ending) return release_stop();
  if (attempts_ == 0 || has_stopped_ranks_ || !has_work()) return;
  Duration pause = Duration::max();
  if (standing_.state == State::suspended) {
    pause = time_between_looks_at_suspension;
  } else if (const std::optional<Limit> limit = nearest_limit()) {
    pause = count_down(*limit);
  } else {
    withdraw_warning();
  }
  if (!scheduler_.traits.time_limit.may_change) {
    if (pause != Duration::max()) timer_.start(pause, [this] { review(); });
    return;
  }
  const Duration interval = time_between_questions(lead(), options_.grace);
  timer_.start(std::min(pause, interval), [this] { ask_in_background(); });
}

// Does what is due, and gives the time until the next step.
Duration TimeLimit::count_down(const Limit& limit) {
  const bool has_signal = options_.checkpoint_signal != 0;
  const Duration span = limit.left + std::chrono::ceil<Duration>(Clock::now() - ranks_began_);
  const Countdown planned = plan_countdown(lead(), options_.grace, span);
  if (limit.left > planned.warn + least_extension) withdraw_warning();

  if (!since_warning_) {
    if (has_signal && planned.warn < options_.checkpoint_lead &&
        !std::exchange(has_told_of_short_lead_, true)) {
      handlers_.say(fmt::format(
          "the ranks have only {} until {}, so they get {} halfway, and not {} before it",
          roughly(span), limit.name, signal_name(options_.checkpoint_signal),
          format_duration(options_.checkpoint_lead)));
    }
    if (limit.left > planned.warn + timer_slack) return limit.left - planned.warn;
    // Waiting for hosts could take it past the limit.
    if (will_requeue() && handlers_.awaits_restart()) {
      history_.ranks = Ranks::warned;
      has_stopped_ranks_ = true;
      handlers_.end_job(exit_status::deadline, limit.name + " is near");
      return Duration::max();
    }
    if (!handlers_.ranks_are_at_work()) {
      // Under preemption, it is the scheduler's SIGTERM that has ended them.
      if (history_.ranks != Ranks::warned && standing_.state != State::preempted)
        history_.ranks = Ranks::ended_by_themselves;
      return Duration::max();  // a restart brings us back here
    }
    since_warning_ = has_signal ? countdown_from(limit.left, options_.grace) : planned;
    warn_ranks(limit);
  }
  if (limit.left > since_warning_->stop + timer_slack) return limit.left - since_warning_->stop;
  stop_ranks(limit);
  return Duration::max();
}

void TimeLimit::warn_ranks(const Limit& limit) {
  history_.ranks = Ranks::warned;
  handlers_.rule_out_restarts(limit.name + " is near");
  if (options_.checkpoint_signal == 0) return;
  handlers_.say(fmt::format("sending {} to the ranks: {} is in {}",
                            signal_name(options_.checkpoint_signal), limit.name,
                            roughly(limit.left)));
  handlers_.broadcast(encode(Signal{options_.checkpoint_signal}));
}

// The limit has moved away, and the ranks will be warned of it again.
void TimeLimit::withdraw_warning() {
  since_warning_.reset();
  if (kept_stop_) release_stop();
}

void TimeLimit::stop_ranks(const Limit& limit) {
  release_stop();
  if (!will_requeue()) return;  // the ranks may use all of their time
  if (handlers_.ranks_are_at_work()) {
    has_stopped_ranks_ = true;
    handlers_.end_job(exit_status::deadline, fmt::format("stopping the ranks: {} is in {}",
                                                         limit.name, roughly(limit.left)));
  }
  kill_timer_.start(std::max(0ms, limit.left - since_warning_->kill),
                    [this] { handlers_.broadcast(encode(Stop{SIGKILL})); });
}

// The scheduler may kill xrun before the ranks' grace period is over.
void TimeLimit::requeue_if_evicted() {
  if (!options_.requeue || standing_.state != State::evicted || has_requeued_) return;
  const RequeueVerdict verdict = decide_on_requeue(history(), standing_, options_.max_requeues);
  if (!verdict.requeues) return;
  has_requeued_ = true;
  handlers_.say(fmt::format("requeueing {}: {}", job_name(), verdict.text));
  thread_.run([this, standing = standing_] {
    try {
      scheduler_.requeue(standing, environment_);
    } catch (const Error&) {
      return;  // requeue() tries again, and can tell the user
    }
  });
}

int TimeLimit::status_for_members(int status) const {
  if (!options_.requeue) return status;
  if (!decide_on_requeue(history(), standing_, options_.max_requeues).requeues) return status;
  // For a task that fails, srun may kill the launcher before it has requeued the job.
  return scheduler_.traits.time_limit.requeues_on_exit ? requeue_status : 0;
}

int TimeLimit::settle(int status, const Say& say) {
  if (!is_wanted()) return status;
  if (!has_asked_ || (will_requeue() && scheduler_.traits.time_limit.may_change)) note(ask());
  if (!has_asked_) remark_on_first_answer(say);
  if (!will_requeue()) return status;
  if (has_requeued_ && standing_.state == State::requeued) return requeue_status;
  const RequeueVerdict verdict = decide_on_requeue(history(), standing_, options_.max_requeues);
  if (!verdict.requeues) {
    if (verdict.text.empty()) return status;
    say(fmt::format("not requeueing {}: {}", job_name(), verdict.text));
    return status != 0 ? status : exit_status::deadline;  // the program is not done
  }
  is_to_requeue_ = true;
  if (!has_requeued_) {
    say(fmt::format("requeueing {}: {}{}", job_name(), verdict.text,
                    scheduler_.traits.time_limit.requeues_on_exit
                        ? "; the job's script must exit with xrun's status, 99"
                        : ""));
  }
  return requeue_status;
}

int TimeLimit::requeue(int status, const Say& say) {
  if (!is_to_requeue_) return status;
  const AllSignalsBlocked until_awaited;
  try {
    const std::string remark = scheduler_.requeue(standing_, environment_);
    if (!remark.empty()) say(remark);
  } catch (const Error& error) {
    say(fmt::format("cannot requeue {}: {}", job_name(), error.what()));
    return exit_status::own_failure;
  }
  // The script's next command would take the program for done.
  if (!scheduler_.traits.time_limit.requeues_on_exit && standing_.state != State::evicted) {
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGTERM);
    TEMP_FAILURE_RETRY(sigtimedwait(&awaited, nullptr, &time_for_scheduler_to_end_script));
  }
  return status;
}

}  // namespace xrun
