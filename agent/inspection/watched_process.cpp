#include "agent/inspection/watched_process.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <csignal>
#include <cstring>
#include <span>

#include "agent/inspection/metering.hpp"
#include "agent/process/descendants.hpp"

namespace xrun {
namespace {

constexpr Duration busy_for = 30s;
// A sampler that cannot run has not seen the call end.
constexpr Duration samples_hold_for = 2s;
constexpr std::chrono::nanoseconds shortest_pace = 2s;
// A rank may run some calls past a mismatch, but each one reported costs the root for each group.
constexpr size_t calls_per_rank = 64;
constexpr size_t fewest_calls_per_group = 8;

size_t bytes_of_log(int job_size) { return sizeof(WatchLog) + job_size * sizeof(WatchTraffic); }

template <size_t N>
std::string text_in(const char (&field)[N]) {
  return {field, strnlen(field, N)};
}

// Nothing if it changes meanwhile.
template <typename T>
std::optional<T> copy_of(const T& shared) {
  std::array<std::array<char, sizeof(T)>, 2> copies;
  for (auto& copy : copies) {
    std::atomic_thread_fence(std::memory_order_acquire);
    std::memcpy(copy.data(), &shared, sizeof(T));
  }
  if (copies[0] != copies[1]) return std::nullopt;
  return std::bit_cast<T>(copies[0]);
}

bool is_in_call(const WatchWait& wait) {
  return wait.state == watch_blocked || wait.state == watch_unsure;
}

bool has_reached_an_age(Duration age, std::initializer_list<Duration> limits) {
  const auto is_reached = [&](Duration limit) {
    return limit > 0s && age >= limit && age - WatchedProcess::tick_length < limit;
  };
  // The rank that is awaited may be busy at first, and get stuck later.
  const bool is_due_again = age > 0s && age % wait_age::to_warn == 0s;
  return is_due_again || std::ranges::any_of(limits, is_reached) || is_reached(wait_age::to_look) ||
         is_reached(wait_age::to_prove) || is_reached(wait_age::to_warn_in_init);
}

std::span<const WatchGroup> groups_in(const WatchLog& log) {
  return std::span(log.groups).first(std::min<size_t>(log.groups_used, watch_most_groups));
}

std::span<const WatchTraffic> traffic_in(const WatchLog& log, size_t job_size) {
  return {reinterpret_cast<const WatchTraffic*>(&log + 1), job_size};
}

}  // namespace

std::unique_ptr<WatchedProcess> WatchedProcess::open(const Fd& file, pid_t pid, int job_size) {
  const size_t bytes = bytes_of_log(job_size);
  struct stat facts {};
  if (fstat(file.get(), &facts) != 0 || static_cast<size_t>(facts.st_size) != bytes) return nullptr;
  void* const mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (mapped == MAP_FAILED) return nullptr;
  return std::make_unique<WatchedProcess>(static_cast<WatchLog*>(mapped), pid, job_size);
}

WatchedProcess::WatchedProcess(WatchLog* mapped, pid_t pid, int job_size)
    : log_(mapped),
      pid_(pid),
      job_size_(job_size),
      rank_(mapped->rank),
      library_(text_in(mapped->library)) {}

WatchedProcess::~WatchedProcess() { munmap(log_, bytes_of_log(job_size_)); }

std::optional<std::string> WatchedProcess::take_new_note() {
  const std::string note = text_in(log_->note);
  return std::exchange(note_, note) == note ? std::nullopt : std::optional(note);
}

void WatchedProcess::check_for_end() {
  is_gone_ = is_gone_ || (pid_ > 0 && kill(pid_, 0) != 0 && errno == ESRCH);
  if (!is_gone_) seen_at_ = Clock::now();
}

void WatchedProcess::pause(bool pauses) {
  if (std::exchange(is_paused_, pauses) == pauses) return;
  pace_before_ = log_->pace;
  pace_lacks_start_ = true;
}

bool WatchedProcess::tick(std::initializer_list<Duration> limits) {
  check_for_end();
  const bool has_left = has_groups() && (is_gone_ || log_->has_left ||
                                         std::ranges::count(groups_in(*log_), watch_group_open,
                                                            &WatchGroup::state) == 0);
  bool is_news = !std::exchange(was_seen_to_leave_, has_left) && has_left;
  if (is_gone_ || !has_groups()) return is_news;
  const std::optional<ProcessFacts> process = facts_of_process(pid_);
  state_ = process ? process->state : '?';
  // The wait that the debugger has caused must be over first.
  if (pace_lacks_start_ && !is_paused_ &&
      log_->pace.last_wait_ended != pace_before_.last_wait_ended) {
    pace_before_ = log_->pace;
    pace_lacks_start_ = false;
  }
  const bool was_sampled = std::exchange(samples_, log_->samples) != log_->samples;
  unsampled_ = was_sampled ? 0s : unsampled_ + tick_length;
  quiet_ += tick_length;

  const auto grow = [&](Age& age, const WatchWait& wait, bool may_age) {
    if (const uint64_t serial = wait.serial; age.serial != serial) {
      age = {serial};
      quiet_ = 0s;
    } else if (may_age && !is_paused_ && is_in_call(wait)) {
      age.time += tick_length;
      is_news = is_news || has_reached_an_age(age.time, limits);
    }
  };
  grow(wait_, log_->wait, !is_stopped());
  grow(pending_, log_->pending, was_sampled);
  return is_news;
}

void WatchedProcess::ask_for_descriptions() {
  const auto lacks_one = [](const WatchGroup& group) {
    return group.state != watch_group_free && std::ranges::any_of(group.recent, [](auto& call) {
             return call.sequence != 0 && call.operation[0] == '\0';
           });
  };
  if (log_->samples > 0 && std::ranges::any_of(groups_in(*log_), lacks_one))
    log_->descriptions_wanted = log_->descriptions_given + 1;
}

bool WatchedProcess::owes_descriptions() const {
  return !is_gone_ && !log_->has_left && unsampled_ < samples_hold_for &&
         log_->descriptions_wanted != log_->descriptions_given;
}

GroupId WatchedProcess::id_of(const WatchGroup& group) const {
  return {library_, first_world_ + static_cast<int>(group.world), group.id};
}

Call WatchedProcess::call_in(const WatchCall& record) const {
  const bool names_a_rank = record.root >= watch_anybody && record.root < job_size_;
  return {.sequence = record.sequence,
          .operation = text_in(record.operation),
          .count = record.count,
          .bytes = record.bytes,
          .type = text_in(record.type),
          .reduction = text_in(record.reduction),
          .root = names_a_rank ? record.root : watch_nobody,
          .pattern = record.pattern,
          .type_must_agree = record.type_must_agree,
          .operation_must_agree = record.operation_must_agree};
}

std::optional<Wait> WatchedProcess::read_wait(const WatchWait& shared, const Age& age) const {
  const std::optional<WatchWait> copy = copy_of(shared);
  if (!copy || copy->serial % 2 != 0 || copy->state == watch_not_waiting) return std::nullopt;
  const Duration time = copy->serial == age.serial ? age.time : 0s;
  Wait wait{.call = call_in(copy->call),
            .state = is_gone_ ? uint8_t{watch_failed} : copy->state,
            .ranks = {rank_},
            .shortest = time,
            .longest = time};
  if (copy->group >= 0 && copy->group < watch_most_groups) {
    const WatchGroup& group = log_->groups[copy->group];
    wait.group = id_of(group);
    // It may have been described since the wait began.
    const auto entry = copy_of(group.recent[wait.call.sequence % watch_recent_calls]);
    if (wait.call.operation.empty() && entry && entry->sequence == wait.call.sequence)
      wait.call = call_in(*entry);
  }
  const size_t sources = std::min<size_t>(copy->source_count, watch_most_sources);
  std::ranges::copy_if(std::span(copy->sources).first(sources), std::back_inserter(wait.sources),
                       [this](int source) { return source >= 0 && source < job_size_; });
  return wait;
}

std::optional<Wait> WatchedProcess::current_wait() const {
  std::optional<Wait> wait = read_wait(log_->wait, wait_);
  const bool is_sampled = !is_gone_ && unsampled_ < samples_hold_for;
  if (!is_sampled || (wait && wait->state != watch_failed)) return wait;
  std::optional<Wait> pending = read_wait(log_->pending, pending_);
  return pending ? pending : wait;
}

std::vector<Cohort> WatchedProcess::read_groups() const {
  std::vector<Cohort> cohorts;
  const bool has_left = is_gone_ || log_->has_left;
  const uint64_t calls_per_group =
      std::clamp<size_t>(calls_per_rank / std::max<size_t>(groups_in(*log_).size(), 1),
                         fewest_calls_per_group, watch_recent_calls);
  for (const WatchGroup& group : groups_in(*log_)) {
    const uint32_t state = group.state;  // first, so that a closed group's numbers are its last
    std::atomic_thread_fence(std::memory_order_acquire);
    Cohort cohort{.group = id_of(group),
                  .issued = group.issued,
                  .has_left = has_left || state == watch_group_closed,
                  .is_incomplete = log_->is_incomplete,
                  .group_name = text_in(group.name),
                  .group_size = static_cast<int>(group.size),
                  .ranks = {rank_}};
    for (const WatchCall& entry : group.recent) {
      const std::optional<WatchCall> call = copy_of(entry);
      if (call && call->sequence != 0 && cohort.issued - call->sequence < calls_per_group)
        cohort.calls.push_back(call_in(*call));
    }
    std::ranges::sort(cohort.calls, {}, &Call::sequence);
    std::atomic_thread_fence(std::memory_order_acquire);
    const bool is_reused = group.state == watch_group_free || id_of(group) != cohort.group;
    if (state != watch_group_free && !is_reused) cohorts.push_back(std::move(cohort));
  }
  // Ranks may differ in how many worlds they have begun, so an earlier one proves nothing.
  int latest_world = first_world_;
  for (const Cohort& cohort : cohorts) latest_world = std::max(latest_world, cohort.group.world);
  for (Cohort& cohort : cohorts)
    cohort.is_incomplete |= is_superseded_ || cohort.group.world < latest_world;
  return cohorts;
}

std::optional<Traffic> WatchedProcess::read_traffic() const {
  Traffic traffic{
      .library = library_, .world = first_world_, .last_world = next_world() - 1, .ranks = {rank_}};
  const std::span<const WatchTraffic> counts = traffic_in(*log_, job_size_);
  for (int peer = 0; peer < job_size_; ++peer) {
    const WatchTraffic count = counts[peer];
    if (count.sent != 0 || count.received != 0)
      traffic.peers.push_back({.peer = peer, .sent = count.sent, .received = count.received});
    if (traffic.peers.size() > Traffic::most_peers) return std::nullopt;
  }
  return traffic;
}

CallSummary WatchedProcess::summary() const {
  CallSummary summary;
  const std::optional<Wait> wait = current_wait();
  summary.cohorts = read_groups();
  if (wait) summary.waits = {*wait};
  const bool has_left_a_group = std::ranges::any_of(summary.cohorts, &Cohort::has_left);
  if (has_left_a_group || (wait && wait->longest >= wait_age::to_look)) {
    if (std::optional<Traffic> traffic = read_traffic()) summary.traffic = {std::move(*traffic)};
  }
  if (is_superseded_) return summary;
  if (log_->failure == watch_own_failure) {
    summary.exceptions = {{text_in(log_->exception), {rank_}}};
  } else if (log_->failure == watch_communication_failure || log_->wait.state == watch_failed) {
    summary.cut_off = {rank_};
  }
  if (is_gone_) return summary;
  if (is_stopped()) summary.stopped = {rank_};
  if (quiet_ < busy_for && wait_.serial + pending_.serial > 0) summary.busy = {rank_};
  return summary;
}

uint64_t WatchedProcess::count_calls() const {
  uint64_t calls = 0;
  for (const WatchGroup& group : groups_in(*log_)) calls += group.issued;
  for (const WatchTraffic& count : traffic_in(*log_, job_size_))
    calls += uint64_t{count.sent} + count.received;
  return calls;
}

void WatchedProcess::describe(const CallSummary& own, RankStatus& status) const {
  add_to_meter(status, count_calls(), log_->wait_clock, seen_at_);
  const bool waits = !own.waits.empty() && own.waits.front().state != watch_failed;
  const bool is_joining = waits && own.waits.front().call.pattern == watch_join;
  if (own.cohorts.empty() || status.is_waiting) return;
  if (status.phase == RankPhase::running || status.phase == RankPhase::finalized) {
    const bool has_left = std::ranges::all_of(own.cohorts, &Cohort::has_left);
    status.phase = has_left ? RankPhase::finalized : RankPhase::joined;
  }
  if (is_joining) {
    status.phase = RankPhase::in_init;
  } else if (waits) {
    status.is_waiting = true;
    status.last_call = own.waits.front().call;
  } else if (const auto latest = copy_of(log_->wait.call); latest && latest->operation[0] != 0 &&
                                                           latest->sequence == 0 &&
                                                           latest->pattern != watch_join) {
    status.last_call = call_in(*latest);
  } else {
    const Cohort& most_used = *std::ranges::max_element(own.cohorts, {}, &Cohort::issued);
    if (!most_used.calls.empty()) status.last_call = most_used.calls.back();
  }
}

std::optional<Pace::Rank> WatchedProcess::pace() const {
  const WatchPace pace = log_->pace;
  const int64_t span =
      pace.last_wait_ended - std::max(pace.first_wait_ended, pace_before_.last_wait_ended);
  if (pace.first_wait_ended == 0 || pace_lacks_start_ || span < shortest_pace.count())
    return std::nullopt;
  const auto share = [&](double time) {
    const double part = time / static_cast<double>(span);
    return std::llrint((part > 0 ? std::min(part, 1.0) : 0) * Pace::whole);
  };
  return Pace::Rank{.rank = rank_,
                    .waited = share(static_cast<double>(pace.waited - pace_before_.waited)),
                    .waited_for_all = share(
                        static_cast<double>(pace.waited_for_all - pace_before_.waited_for_all)),
                    .spread = share(std::sqrt(pace.squares - pace_before_.squares))};
}

}  // namespace xrun
