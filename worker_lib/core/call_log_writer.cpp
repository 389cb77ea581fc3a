#include "worker_lib/core/call_log_writer.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "common/text/text.hpp"
#include "rendezvous/protocol/wait_report.hpp"
#include "worker_lib/core/digest.hpp"
#include "worker_lib/core/sleeping_threads.hpp"

namespace xrun::worker {
namespace {

constexpr Duration time_between_looks = 250ms;
// They stay on record, since a peer may still be waiting in one.
constexpr size_t most_closed_groups = 32;
constexpr size_t longest_member_list = 40;

// Orders the stores before and after it, as the agent sees them.
template <typename T>
void publish(T& field, T value) {
  std::atomic_ref(field).exchange(value);
}

template <size_t N>
void write_text(std::array<char, N>& field, std::string_view text) {
  text.copy(field.data(), N - 1);
}

CallLog::Group describe_group(const World& world) {
  CallLog::Group group{.id = world.id, .size = world.size()};
  if (world.whole == nullptr) return group;
  std::vector<int> members = world.job_ranks;
  std::ranges::sort(members);
  write_text(group.name, name_ranks(members, {}, longest_member_list));
  if (members == world.job_ranks) return group;
  std::string order = fold_numbers(world.job_ranks);
  if (order.size() > longest_member_list)
    order = order.substr(0, order.rfind(',', longest_member_list)) + ",...";
  write_text(group.order, order);
  return group;
}

}  // namespace

CallLogWriter::CallLogWriter(const World& job) : job_(job) {
  const char* job_id = std::getenv("XRUN_JOB_ID");
  if (job_id == nullptr || !job.rendezvous || !open_file()) {
    file_.reset();
    return;
  }
  // The rest begins as zeros, and most of it is never touched.
  log_->rank = job.rank;
  log_->generation = job.rendezvous->welcome().scope.generation;
  write_text(log_->job_id, job_id);
}

CallLogWriter::~CallLogWriter() {
  if (log_ != nullptr) munmap(log_, file_bytes_);
}

bool CallLogWriter::open_file() {
  // Growing a file beyond `ulimit -f` would raise SIGXFSZ.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < sizeof(CallLog)) return false;
  const size_t room = std::min<size_t>((limit.rlim_cur - sizeof(CallLog)) / sizeof(CallLog::Group),
                                       CallLog::most_groups);
  file_bytes_ = sizeof(CallLog) + room * sizeof(CallLog::Group);
  file_.reset(memfd_create(CallLog::file_name, MFD_CLOEXEC));
  if (!file_ || ftruncate(file_.get(), static_cast<off_t>(file_bytes_)) != 0) return false;
  void* shared = mmap(nullptr, file_bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (shared == MAP_FAILED) return false;
  log_ = static_cast<CallLog*>(shared);
  groups_ = {reinterpret_cast<CallLog::Group*>(log_ + 1), room};
  return true;
}

int CallLogWriter::open_group(const World& world) {
  if (log_ == nullptr) return CallLog::none;
  const std::lock_guard lock(mutex_);
  int index = static_cast<int>(log_->groups_used);
  const bool is_full = index == std::ssize(groups_);
  if (is_full || closed_.size() > most_closed_groups) {
    publish(log_->lacks_groups, 1U);
    if (closed_.empty()) return CallLog::none;
    index = closed_.front();
    closed_.pop_front();
    publish(groups_[index].state, CallLog::Group::State::free);
  }
  groups_[index] = describe_group(world);
  publish(groups_[index].state, CallLog::Group::State::open);
  publish(log_->groups_used, std::max<uint32_t>(log_->groups_used, index + 1));
  return index;
}

void CallLogWriter::close_group(int index) {
  const std::lock_guard lock(mutex_);
  publish(groups_[index].state, CallLog::Group::State::closed);
  if (index > 0) closed_.push_back(index);
}

int CallLogWriter::begin_wait(CallLog::Wait wait) {
  const std::lock_guard lock(mutex_);
  end_standstill();
  const auto index =
      static_cast<int>(std::ranges::find(waits_, 0, &OwnWait::thread) - waits_.begin());
  if (index == std::ssize(waits_)) return CallLog::none;
  waits_[index].thread = own_thread_id();
  const CallLog::Wait::State state = std::exchange(wait.state, CallLog::Wait::State::free);
  log_->waits[index] = wait;
  publish(log_->waits[index].state, state);
  return index;
}

void CallLogWriter::continue_wait(int index, int peer, bool is_certain) {
  const Clock::time_point now = Clock::now();
  log_->waits[index].peer = peer;
  waits_[index].certain_at = is_certain ? now : Clock::time_point{};
  if (!is_certain) {
    const std::lock_guard lock(mutex_);
    return end_standstill();
  }
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock && now >= next_look_) look_for_standstill(now);
}

void CallLogWriter::end_wait(int index, bool has_failed) {
  const std::lock_guard lock(mutex_);
  end_standstill();
  waits_[index].certain_at = Clock::time_point{};
  if (has_failed) return;
  publish(log_->waits[index].state, CallLog::Wait::State::free);
  waits_[index].thread = 0;
}

void CallLogWriter::set_tally(const World& world, Tally tally) {
  const std::lock_guard lock(mutex_);
  tallies_.erase(&world);
  if (tally) tallies_[&world] = std::move(tally);
}

void CallLogWriter::end_standstill() {
  fingerprint_.reset();
  next_look_ = Clock::now() + time_between_looks;
  if (log_->still_at == 0) return;
  publish(log_->still_at, int64_t{0});
  publish(log_->standstills_ended, log_->standstills_ended + 1);
}

bool CallLogWriter::count_messages(std::vector<CallLog::Line>& lines) const {
  for (const auto& [world, tally] : tallies_) {
    const size_t first = lines.size();
    if (!tally(lines)) return false;
    for (CallLog::Line& line : std::span(lines).subspan(first)) {
      line.group = world->id;
      line.peer = world->job_rank(line.peer);
    }
  }
  return true;
}

void CallLogWriter::look_for_standstill(Clock::time_point now) {
  std::vector<pid_t> exempt;
  Clock::time_point certain_at = now;
  for (const OwnWait& wait : waits_) {
    if (wait.thread == 0) continue;
    exempt.push_back(wait.thread);
    certain_at = std::min(certain_at, wait.certain_at.load());
  }
  if (now - certain_at > standstill::lifetime) return end_standstill();
  const std::optional<uint64_t> sleepers = fingerprint_of_sleepers(exempt);
  if (!sleepers) return end_standstill();
  std::vector<CallLog::Line> lines;
  if (!count_messages(lines)) return;
  next_look_ = now + time_between_looks;

  Digest state = Digest().add(*sleepers);
  for (const CallLog::Line& line : lines)
    state.add(line.group).add(line.peer).add(line.sent).add(line.received).add(line.is_read);
  if (fingerprint_ != state.value()) {
    end_standstill();
    fingerprint_ = state.value();
    still_since_ = Clock::now();
    next_alarm_ = standstill::time_to_prove;
  }
  const Clock::duration age = certain_at - still_since_;
  if (age < standstill::time_to_prove) return;
  if (log_->still_at == 0) {
    const bool has_room = lines.size() <= log_->lines.size();
    log_->line_count = has_room ? static_cast<int>(lines.size()) : CallLog::none;
    if (has_room) std::ranges::copy(lines, log_->lines.begin());
  }
  publish(log_->still_at, int64_t{certain_at.time_since_epoch() / 1ms});
  if (age < next_alarm_) return;
  // It is repeated, since a busy machine may have spoilt the launcher's look.
  next_alarm_ *= 2;
  job_.rendezvous->announce_standstill();
}

}  // namespace xrun::worker
