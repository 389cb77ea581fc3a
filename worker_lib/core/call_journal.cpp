#include "worker_lib/core/call_journal.hpp"

#include <unistd.h>

#include <bit>

#include "rendezvous/protocol/wait_clock.h"
#include "worker_lib/core/quiet_thread.hpp"
#include "worker_lib/core/sleeping_threads.hpp"

namespace xrun::worker {
namespace {

Waiter this_waiter() {
  if (is_quiet_thread) return Waiter::background;
  return own_thread_id() == getpid() ? Waiter::main_thread : Waiter::other_thread;
}

}  // namespace

CallJournal::CallJournal(CallLogWriter& writer, const World& world)
    : writer_(&writer),
      world_(world),
      index_(world.whole == nullptr || world.size() > 1 ? writer.open_group(world)
                                                        : CallLog::none) {
  if (index_ == CallLog::none) return;
  group_ = &writer.group(index_);
  latest_ = &writer.latest();
  calls_ = &writer.calls();
}

CallJournal::~CallJournal() {
  if (index_ != CallLog::none) writer_->close_group(index_);
}

// Two threads may mix their words, which spoils no more than a line of --status.
void CallJournal::enter_message(const Signature& call) const {
  const auto words = std::bit_cast<std::array<uint64_t, 3>>(world_.with_job_ranks(call));
  auto* const entry = reinterpret_cast<uint64_t*>(&group_->last_message);
  for (size_t i = 0; i < words.size(); ++i)
    std::atomic_ref(entry[i]).store(words[i], std::memory_order_relaxed);
  make_latest(2 * index_ + 1);
}

void JournaledWait::start_clock(const Signature& call, Clock::time_point now) {
  if (is_timed_ || journal_.index_ == CallLog::none || call.is_init()) return;
  is_timed_ = true;
  std::atomic_ref(journal_.writer_->wait_clock()) += wait_clock_mark(now.time_since_epoch() / 1ns);
}

void JournaledWait::stop_clock() const {
  std::atomic_ref(journal_.writer_->wait_clock()) -=
      wait_clock_mark(Clock::now().time_since_epoch() / 1ns);
}

void JournaledWait::note(const Signature& call, int peer, bool is_certain) {
  const World& world = journal_.world_;
  note({.call = world.with_job_ranks(call),
        .peer = world.job_rank(peer),
        .state = CallLog::Wait::State::waiting},
       is_certain);
}

void JournaledWait::note_following() { note({.state = CallLog::Wait::State::following}, true); }

void JournaledWait::note(CallLog::Wait wait, bool is_certain) {
  if (index_ == CallLog::none && journal_.index_ != CallLog::none) {
    wait.since = Clock::now().time_since_epoch() / 1ms;
    wait.group = journal_.index_;
    wait.waiter = this_waiter();
    exceptions_before_ = std::uncaught_exceptions();
    index_ = journal_.writer_->begin_wait(wait);
  }
  if (index_ != CallLog::none) journal_.writer_->continue_wait(index_, wait.peer, is_certain);
}

}  // namespace xrun::worker
