#include "launcher/job/job_state.hpp"

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "rendezvous/protocol/silence.hpp"

namespace xrun {
namespace {

// A rank's sockets close before it can be reaped, so its peers may fail first.
constexpr Duration time_for_culprit_to_end = 2s;
constexpr Duration time_to_tell_error = 300ms;

bool is_deadline(AbortCause cause) {
  return cause == AbortCause::deadline || cause == AbortCause::own_deadline;
}

bool is_desertion(AbortCause cause) {
  return cause == AbortCause::peer_left || cause == AbortCause::finalized;
}

// A rank that is merely late or different is not about to exit with a reason of its own.
bool is_culprits_own_doing(AbortCause cause) {
  return !is_deadline(cause) && cause != AbortCause::mismatch;
}

}  // namespace

JobState::JobState(const Plan& plan, int children, RootEffects effects,
                   std::shared_ptr<WorldFamily> family)
    : plan_(plan),
      effects_(std::move(effects)),
      family_(std::move(family)),
      collector_(plan.ranks, children, ended_, effects_),
      locator_(plan, collector_, effects_),
      watch_(plan, collector_, effects_,
             {.is_ending = [this] { return ending(); },
              .on_verdict = std::bind_front(&JobState::take_verdict, this),
              .describe_end =
                  [this](int rank) {
                    return ended_.contains(rank) ? std::optional(summary_.describe_end(rank))
                                                 : std::nullopt;
                  }}),
      fences_(plan, children, collector_, effects_,
              {.is_ending = [this] { return ending(); },
               .on_deadline =
                   [this](std::optional<int> culprit, const std::string& text) {
                     if (culprit) culprit_ = culprit;
                     end(exit_status::deadline, text);
                   }}) {}

void JobState::from_tree(const Frame& frame) {
  switch (frame.type) {
    case HandleUpdate::type: {
      const auto update = decode<HandleUpdate>(frame);
      if (update.departed) check_rank(plan_.ranks, *update.departed);
      fences_.note_handle(update);
      return check_for_deserters();
    }
    case RankEnded::type: {
      const auto message = decode<RankEnded>(frame);
      rank_ended(message.rank, message.end);
      watch_.rank_ended(message.rank);
      return collector_.close_those_complete();
    }
    case Failure::type: {
      const auto failure = decode<Failure>(frame);
      if (unfinalized_) return;  // such as the MPI_Abort of a peer that noticed
      if (failure.culprit) {
        check_rank(plan_.ranks, *failure.culprit);
        watch_.inquiry().note_aborted(*failure.culprit);
      }
      const Verdict verdict{failure.status, failure.culprit, {failure.text, failure.cause}};
      return failure.allows_restart ? end_on_failure(verdict) : take_verdict(verdict);
    }
    case Killed::type: {
      const auto killed = decode<Killed>(frame);
      for (const int rank : killed.ranks) check_rank(plan_.ranks, rank);
      check_node(plan_.ranks, killed.node);
      summary_.note_killed(killed.ranks);
      return kills_.add(killed);
    }
    case ChildSilent::type: return tell_of_silence(decode<ChildSilent>(frame).agent);
    case Notice::type: return take_notice(decode<Notice>(frame));
    case StatusReply::type: return collector_.receive(decode<StatusReply>(frame));
    case CallReply::type: return collector_.receive(decode<CallReply>(frame));
    case CallAlarm::type: return watch_.hear_alarm();
    case ExitDetails::type: return summary_.add(decode<ExitDetails>(frame), culprit_);
    case FenceOpened::type:
      if (fences_.open(decode<FenceOpened>(frame).fence)) check_for_deserters();
      return;
    case FenceArrival::type:
      if (!fences_.arrive(decode<FenceArrival>(frame))) return;
      // Every rank has got over it. But a script's next program does not undo a desertion.
      if (latest_abort_ && !is_desertion(latest_abort_->cause)) latest_abort_.reset();
      return;
    case Absent::type: {
      const auto absent = decode<Absent>(frame);
      for (const int rank : absent.ranks) check_rank(plan_.ranks, rank);
      return fences_.note_absent(absent);
    }
    case Abort::type: return take_abort(decode<Abort>(frame));
    default: reject_unexpected(frame);
  }
}

void JobState::end(int status, const Diagnostic& message, int signal, Duration delay) {
  if (ending()) return;
  declare_end(status, message, signal);
  delay == 0s ? stop_ranks() : effects_.after(delay, [this] { stop_ranks(); });
}

void JobState::declare_end(int status, const Diagnostic& message, int signal) {
  family_->first_to_fail = this;
  status_ = status;
  reason_ = message;
  stop_signal_ = signal;
  tell_reason();
}

void JobState::stop_ranks() const { effects_.broadcast(encode(Stop{stop_signal_, culprit_})); }

void JobState::take_verdict(const Verdict& verdict) {
  if (ending()) return;
  culprit_ = verdict.culprit;
  declare_end(verdict.status, verdict.reason, SIGTERM);
  for (const std::string& line : verdict.details) effects_.say(line);
  take_details(plan_, collector_, verdict.suspects, true,
               [this](const std::vector<std::string>& lines) {
                 for (const std::string& line : lines) effects_.say(line);
                 stop_ranks();
               });
}

// The attempt is lost, but its ranks are left alone until it is known whose fault that is.
void JobState::end_on_failure(const Verdict& apparent) {
  if (ending()) return;
  if (!watch_.is_active() || !apparent.culprit || latest_abort_) return take_verdict(apparent);
  family_->first_to_fail = this;
  status_ = apparent.status;
  reason_ = apparent.reason;
  watch_.inquiry().begin(apparent, [this](const Verdict& verdict) {
    status_.reset();
    take_verdict(verdict);
  });
}

// A scheduler that ends a job signals ranks, agents and launcher in no order, and srun may kill
// the agents. Whichever of that is heard of first is not the cause.
void JobState::tell_reason() {
  if (reason_.text.empty()) return;
  const bool may_be_schedulers_doing = has_lost_a_host_ ||
                                       status_ == exit_status::signal_base + SIGTERM ||
                                       status_ == exit_status::signal_base + SIGHUP;
  if (!may_be_schedulers_doing || !effects_.ask_scheduler) return effects_.say(reason_);
  has_asked_scheduler_ = true;
  effects_.ask_scheduler([this](const std::optional<SchedulerEnding>& ending) {
    has_asked_scheduler_ = ending.has_value();  // otherwise it may yet do so
    const bool is_loss = status_ == exit_status::own_failure;
    if (ending && is_loss && ending->may_follow_from_lost_host) {
      reason_.text += "; " + ending->text;
    } else if (ending) {
      if (is_loss) status_ = exit_status::signal_base + SIGTERM;
      reason_ = ending->text;
      culprit_.reset();
    }
    if (ending && plan_.launch.is_elastic()) reason_.text += ending->advice_on_lost_host;
    effects_.say(reason_);
  });
}

void JobState::agent_lost(const Diagnostic& message) {
  has_lost_a_host_ = true;
  end(exit_status::own_failure, message);
}

void JobState::agent_signalled(int signal, const std::string& text) {
  end(exit_status::signal_base + signal, text);
  if (!effects_.ask_scheduler || std::exchange(has_asked_scheduler_, true)) return;
  // A rank may have been quicker to exit on the same signal.
  effects_.ask_scheduler([this](const std::optional<SchedulerEnding>& ending) {
    has_asked_scheduler_ = ending.has_value();
    if (ending) effects_.say(ending->text);
  });
}

void JobState::tell_of_kills() {
  for (const std::string& line :
       std::exchange(kills_, {}).describe(plan_, speaker().stop_signal_)) {
    effects_.say(reason().empty() ? line : "  " + line);
  }
}

void JobState::settle() {
  stop_waiting_for_culprit();
  watch_.settle();
}

void JobState::stop_waiting_for_culprit() {
  if (unfinalized_) blame_unfinalized(*unfinalized_);
  act_on_abort();
}

void JobState::tell_of_hidden_failures() const {
  if (is_abandoned_) return;
  for (const std::string& line : summary_.hidden_others(outcome())) effects_.say(line);
}

void JobState::tell_of_hidden_culprit() {
  JobState& failed = speaker();
  if (std::exchange(failed.has_told_of_hidden_culprit_, true)) return;
  for (const std::string& line : failed.summary_.hidden_culprit(failed.outcome()))
    effects_.say(line);
}

std::vector<std::string> JobState::closing_summary() const {
  if (&speaker() != this) return speaker().closing_summary();
  return summary_.closing_lines(outcome(), reason_.text, output_since_news_);
}

void JobState::tell_of_silence(AgentId agent) const {
  const std::optional<int> node = plan_.launch.node_of_agent(agent);
  if (!node) return;  // the job has gone on without it
  check_node(plan_.ranks, *node);
  effects_.say(fmt::format("the agent on {} has been silent for {}", plan_.name_nodes({*node}),
                           format_duration(ChildSilent::after)));
}

void JobState::take_notice(const Notice& notice) {
  if (notice.kind == Notice::Kind::unreachable_peer) {
    if (ending() || std::exchange(checking_reach_, true)) return;
    collector_.take({}, [this, text = notice.text](const RankStatuses& statuses) {
      checking_reach_ = false;
      // Otherwise a heartbeat is about to name a lost node, or else the rank will tell us again.
      if (statuses.silent_nodes.empty())
        end(exit_status::own_failure,
            {text + ", though both hosts reach the launcher", Cause::unreachable});
    });
  } else if (notice_topics_.insert(notice.topic).second) {
    notice.kind == Notice::Kind::slow_call ? locator_.warn(notice)
                                           : effects_.say({notice.text, notice.cause});
  }
}

void JobState::rank_ended(int rank, ProcessEnd end) {
  check_rank(plan_.ranks, rank);
  ended_[rank] = end;
  if (rank == still_dying_) revise_blame(rank);
  if (ending()) return;
  if (unfinalized_) {
    if (rank == *unfinalized_) blame_unfinalized(rank);
    return;
  }
  const bool failed = end.shell_status() != 0;
  if (latest_abort_ && is_culprits_own_doing(latest_abort_->cause) &&
      !ended_.contains(latest_abort_->culprit)) {
    if (!failed || victim_) return;
    victim_ = rank;
    effects_.after(time_for_culprit_to_end, [this] { stop_waiting_for_culprit(); });
  } else if (failed) {
    blame(rank);
  } else if (victim_) {
    blame(*victim_);
  } else {
    check_for_deserters();
  }
}

void JobState::blame(int rank) {
  if (ending()) return;
  Diagnostic message(summary_.describe_end(rank), Cause::rank_ended);
  int status = ended_.at(rank).shell_status();
  if (const std::optional<Abort>& abort = latest_abort_) {
    const bool says_nothing_new = abort->cause == AbortCause::peer_left && abort->culprit == rank;
    if (!says_nothing_new)
      message = {message.text + " after this error: " + abort->reason, abort->origin};
    if (is_deadline(abort->cause)) status = exit_status::deadline;
    rank = abort->culprit;
  }
  end_on_failure({status, rank, message});
}

// Releasing a GPU or much memory can take a dying process longer than its victims take to fail.
void JobState::revise_blame(int rank) {
  const int status = ended_.at(rank).shell_status();
  const bool we_did_it = status == exit_status::signal_base + SIGTERM ||
                         (status == exit_status::signal_base + SIGKILL && grace_is_over_);
  if (status == 0 || we_did_it) return;
  status_ = status;
  reason_ = summary_.describe_end(rank);
  effects_.say("the first to fail: " + reason_.text);
}

void JobState::note_unfinalized(int rank) {
  watch_.inquiry().note_unfinalized(rank);
  if (unfinalized_) return;
  unfinalized_ = rank;
  if (!ending()) family_->first_to_fail = this;
  if (ended_.contains(rank)) return blame_unfinalized(rank);
  effects_.after(time_for_culprit_to_end, [this] { stop_waiting_for_culprit(); });
}

void JobState::blame_unfinalized(int rank) {
  const auto ended = ended_.find(rank);
  if (ended != ended_.end() && ended->second.shell_status() != 0) return blame(rank);
  // A rank that lives on is a script that ran the program.
  const std::string deed =
      ended == ended_.end() ? "ran a program that ended" : ended->second.describe();
  end_on_failure(
      {proved_fault_status, rank,
       fmt::format("{} {} without calling MPI_Finalize", plan_.name_ranks({rank}), deed)});
}

// Every rank is told the first reason, so that they all report the same fault.
void JobState::take_abort(const Abort& abort) {
  check_rank(plan_.ranks, abort.culprit);
  check_rank(plan_.ranks, abort.witness.value_or(0));
  if (abort.scope.is_mpi()) return note_unfinalized(abort.culprit);
  if (!fences_.abort(abort.scope)) return;
  latest_abort_ = abort;
  locator_.examine(abort, std::bind_front(&JobState::announce, this));
}

void JobState::announce(const Abort& abort, const std::vector<std::string>& details) {
  latest_abort_ = abort;
  effects_.broadcast(encode(abort));
  if (abort.cause == AbortCause::deadline && !ending()) {
    // The ranks get a moment to tell of the error themselves, but the user hears first.
    culprit_ = abort.culprit;
    end(exit_status::deadline, {abort.reason, abort.origin}, SIGTERM, time_to_tell_error);
    for (const std::string& line : details) effects_.say(line);
    return;
  }
  if (abort.cause == AbortCause::broken_connection) {
    return end(exit_status::own_failure, abort.reason, SIGTERM, time_to_tell_error);
  }
  effects_.after(time_for_culprit_to_end, [this, scope = abort.scope] {
    if (latest_abort_ && latest_abort_->scope == scope) act_on_abort();
  });
}

// For when no rank's failure has ended the job, because scripts or programs carry on regardless.
void JobState::act_on_abort() {
  if (ending()) return;
  const std::optional<Abort> abort = latest_abort_;
  const bool somebody_left = abort && is_desertion(abort->cause);
  if (!victim_ && !somebody_left) {
    // Every rank has the error, and may deal with it.
    if (abort && abort->cause == AbortCause::mismatch &&
        notice_topics_.insert(abort->reason).second)
      effects_.say({abort->reason, abort->origin});
    return;
  }
  if (somebody_left && !ended_.contains(abort->culprit)) {
    still_dying_ = abort->culprit;
    grace_is_over_ = plan_.launch.grace == 0s;
    effects_.after(plan_.launch.grace, [this] { grace_is_over_ = true; });
  }
  if (victim_) return blame(*victim_);
  culprit_ = abort->culprit;
  end(proved_fault_status, abort->reason);
}

// A rank in a fence cannot end before it is released, so one that has ended will never come.
void JobState::check_for_deserters() {
  if (const std::optional<Abort> abort = fences_.desertion()) return take_abort(*abort);
  const std::optional<std::string_view> call = fences_.waiting_call();
  if (!call || ended_.empty() || victim_ || unfinalized_) return;
  const auto& [rank, how] = *ended_.begin();
  if (!ending()) culprit_ = rank;
  end(proved_fault_status, fmt::format("{} {} while other ranks wait for it in {}",
                                       plan_.name_ranks({rank}), how.describe(), *call));
}

}  // namespace xrun
