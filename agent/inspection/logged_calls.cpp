#include "agent/inspection/logged_calls.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "agent/inspection/metering.hpp"
#include "agent/process/descendants.hpp"

namespace xrun {
namespace {

using GroupState = CallLog::Group::State;
using WaitState = CallLog::Wait::State;

template <size_t N>
std::string text_of(const std::array<char, N>& field) {
  return {field.data(), strnlen(field.data(), N)};
}

bool read_exactly(int file, void* into, size_t bytes, off_t offset) {
  return pread(file, into, bytes, offset) == static_cast<ssize_t>(bytes);
}

}  // namespace

std::vector<Fd> open_call_logs(pid_t pid) {
  std::vector<Fd> files;
  for (const std::string& path :
       open_files_named(pid, fmt::format("/memfd:{} (deleted)", CallLog::file_name)))
    files.emplace_back(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  return files;
}

std::vector<LoggedCalls> LoggedCalls::of_process(pid_t pid, const std::string& job_id,
                                                 int job_size) {
  std::vector<LoggedCalls> logs;
  for (const Fd& file : open_call_logs(pid)) {
    LoggedCalls copy;
    copy.job_size_ = job_size;
    if (copy.read(file.get()) && text_of(copy.log_.job_id) == job_id)
      logs.push_back(std::move(copy));
  }
  return logs;
}

// The copy shows a standstill only if the same one held before it and after it.
bool LoggedCalls::read(int file) {
  CallLog before;
  CallLog after;
  constexpr size_t head = offsetof(CallLog, waits);
  if (!read_exactly(file, &before, head, 0) || !read_exactly(file, &log_, sizeof log_, 0))
    return false;
  groups_.resize(std::min<size_t>(log_.groups_used, CallLog::most_groups));
  if (!read_exactly(file, groups_.data(), std::span(groups_).size_bytes(), sizeof log_) ||
      !read_exactly(file, &after, head, 0)) {
    return false;
  }
  read_at_ = Clock::now().time_since_epoch() / 1ms;
  is_still_ = before.still_at != 0 && before.standstills_ended == after.standstills_ended &&
              after.still_at > read_at_ - standstill::lifetime / 1ms && after.still_at <= read_at_;
  return !groups_.empty();
}

GroupId LoggedCalls::id_of(const CallLog::Group& group) const {
  return GroupId::of_libxrun(log_.generation, group.id);
}

Call LoggedCalls::call_in(const Signature& signature) const {
  if (signature.is_init()) return {.operation = "xrun_init"};
  Call call = call_of(signature);
  if (call.root != watch_anybody && !is_rank(call.root)) call.root = watch_nobody;
  return call;
}

Cohort LoggedCalls::cohort_of(const CallLog::Group& group) const {
  Cohort cohort{.group = id_of(group),
                .has_left = group.state == GroupState::closed,
                .is_incomplete = group.id == 0 && log_.lacks_groups != 0,
                .group_name = text_of(group.name),
                .group_size = group.size,
                .order = text_of(group.order),
                .ranks = {log_.rank}};
  for (const Signature& call : group.recent) {
    if (call.sequence != 0) cohort.calls.push_back(call_in(call));
  }
  std::ranges::sort(cohort.calls, {}, &Call::sequence);
  if (!cohort.calls.empty()) cohort.issued = cohort.calls.back().sequence;
  return cohort;
}

std::vector<CallLog::Wait> LoggedCalls::waits() const {
  std::vector<CallLog::Wait> found;
  for (CallLog::Wait wait : log_.waits) {
    if (wait.state != WaitState::waiting || wait.group < 0 || wait.group >= std::ssize(groups_) ||
        groups_[wait.group].state != GroupState::open) {
      continue;
    }
    for (const CallLog::Wait& other : log_.waits) {
      if (other.state == WaitState::following && other.group == wait.group &&
          !is_message(wait.call.kind)) {
        wait.waiter = std::min(wait.waiter, other.waiter);
      }
    }
    found.push_back(wait);
  }
  std::ranges::stable_sort(found, {}, &CallLog::Wait::waiter);
  return found;
}

CallSummary LoggedCalls::summary() const {
  CallSummary summary;
  for (const CallLog::Group& group : groups_) {
    if (group.state != GroupState::free) summary.cohorts.push_back(cohort_of(group));
  }
  for (const CallLog::Wait& wait : waits()) {
    const Duration age(read_at_ - std::clamp<int64_t>(wait.since, 0, read_at_));
    summary.waits.push_back({.group = id_of(groups_[wait.group]),
                             .call = call_in(wait.call),
                             .state = is_still_ ? uint8_t{watch_blocked} : uint8_t{watch_unsure},
                             .ranks = {log_.rank},
                             .shortest = age,
                             .longest = age,
                             .neighbours = is_rank(wait.peer) ? RankSet{wait.peer} : RankSet(),
                             .waiter = wait.waiter});
  }
  if (is_still_ && log_.line_count >= 0 && log_.line_count <= std::ssize(log_.lines)) {
    summary.traffic = {{.library = id_of(groups_[0]).library,
                        .world = log_.generation,
                        .last_world = log_.generation,
                        .peers = {log_.lines.begin(), log_.lines.begin() + log_.line_count},
                        .ranks = {log_.rank}}};
  }
  return summary;
}

void LoggedCalls::describe(RankStatus& status) const {
  add_to_meter(status, log_.calls, log_.wait_clock, Clock::time_point(Duration(read_at_)));
  const auto show = [&](const CallLog::Group& group, const Signature& call) {
    if (call.is_init()) return;
    status.last_call = call_in(call);
    status.group = text_of(group.name);
  };
  if (const std::vector<CallLog::Wait> all = waits(); !all.empty()) {
    const CallLog::Wait& wait = all.front();
    const bool is_in_background = wait.waiter == Waiter::background;
    if (status.is_waiting && is_in_background) return;
    show(groups_[wait.group], wait.call);
    status.is_waiting = !is_in_background;
    status.waits_in_background = is_in_background;
    status.awaited = is_rank(wait.peer) ? std::optional(wait.peer) : std::nullopt;
  } else if (!status.is_waiting && !status.waits_in_background &&
             log_.latest / 2 < groups_.size()) {
    const CallLog::Group& group = groups_[log_.latest / 2];
    show(group, log_.latest % 2 == 1 ? group.last_message
                                     : std::ranges::max(group.recent, {}, &Signature::sequence));
  }
}

}  // namespace xrun
