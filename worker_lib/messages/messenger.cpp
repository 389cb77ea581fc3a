#include "worker_lib/messages/messenger.hpp"

#include <sys/eventfd.h>

#include "common/error.hpp"
#include "worker_lib/core/quiet_thread.hpp"
#include "worker_lib/core/sleeping_threads.hpp"
#include "worker_lib/transport/reachability.hpp"
#include "worker_lib/transport/wait.hpp"

namespace xrun::worker {
namespace {

// Runs it without the lock.
template <typename Body>
auto unlocked(std::unique_lock<std::mutex>& lock, const Body& body) {
  const auto relock = [](std::unique_lock<std::mutex>* released) { released->lock(); };
  lock.unlock();
  const std::unique_ptr<std::unique_lock<std::mutex>, decltype(relock)> until_the_end(&lock);
  return body();
}

}  // namespace

Messenger::Messenger(const World& world, FirstError& first_error, Switchboard& switchboard,
                     Duration stall_timeout, const CallJournal& journal)
    : world_(world),
      first_error_(first_error),
      switchboard_(switchboard),
      stall_timeout_(stall_timeout),
      journal_(journal),
      queues_(world, switchboard) {
  journal_.set_tally([this](std::vector<CallLog::Line>& lines) {
    const Lock lock(mutex_, std::try_to_lock);
    if (lock) queues_.tally(lines);
    return lock.owns_lock();
  });
}

Messenger::~Messenger() {
  journal_.set_tally(nullptr);
  close();
  if (thread_.joinable()) thread_.join();
}

// The caller may free its buffers once it has the error, so nothing moves after one.
template <typename Body>
auto Messenger::locked(const Body& body) {
  Lock lock(mutex_);
  try {
    return body(lock);
  } catch (const Interrupted&) {
    first_error_
        .take_current();  // the other threads get the abort, since they were not interrupted
    throw;
  } catch (const std::exception&) {
    if (!failure_) failure_ = std::current_exception();
    wake_sleepers();
    throw;
  }
}

std::shared_ptr<Message> Messenger::post(const Call& call) {
  return locked([&](Lock& lock) {
    auto message = std::make_shared<Message>(call);
    if (message->is_send() && !queues_.can_send_to(message->peer())) connect(lock, call.signature);
    journal_.enter(call.signature);
    queues_.post(message);
    if (!advance()) wake_sleepers();  // they may have another socket to watch
    return message;
  });
}

// Only one thread dials, since a second connection would replace the first and its messages.
void Messenger::connect(Lock& lock, const Signature& send) {
  const int peer = send.root;
  const Lock turn = unlocked(lock, [this] { return Lock(dialling_); });
  if (queues_.can_send_to(peer)) return;
  Watchdog watchdog(world_, stall_timeout_, journal_);
  watchdog.begin(send);
  Socket socket = unlocked(
      lock, [&] { return switchboard_.dial(watchdog, peer, Switchboard::Purpose::messages); });
  if (!socket) watchdog.report_departure(peer);
  queues_.add_connection(peer, std::move(socket));
}

bool Messenger::advance() {
  first_error_.throw_if_happened();
  if (failure_) std::rethrow_exception(failure_);
  if (is_closed_ || !queues_.advance()) return false;
  wake_sleepers();
  return true;
}

void Messenger::wake_sleepers() {
  for (const int sleeper : sleepers_) eventfd_write(sleeper, 1);
}

// False if a whole slice has passed.
bool Messenger::sleep(Lock& lock) {
  const Fd alarm(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!alarm) fail_with_errno("cannot wait for a message");
  std::vector<pollfd> descriptors = queues_.descriptors();
  descriptors.push_back({alarm.get(), POLLIN, 0});
  sleepers_.push_back(alarm.get());
  const int ready = unlocked(
      lock, [&] { return poll(descriptors.data(), descriptors.size(), Wait::slice.count()); });
  std::erase(sleepers_, alarm.get());
  return ready > 0;
}

void Messenger::check_for_departure(const Message& message) {
  if (message.is_send() || !queues_.is_hopeless(message) || message.is_done) return;
  const int last_other = world_.size() - (world_.rank == world_.size() - 1 ? 2 : 1);
  const int peer = message.peer() == Signature::any_rank ? last_other : message.peer();
  throw left_while_awaited(world_, peer, message.call.signature);
}

bool Messenger::await(const Message& message) {
  return locked([&](Lock& lock) {
    Watchdog watchdog(world_, stall_timeout_, journal_);
    watchdog.begin(message.call.signature);
    std::optional<Wait> wait(std::in_place, watchdog, Wait::socket_spins);
    Reachability path;
    uint64_t progress = queues_.progress_of(message);
    // By the clock, since other messages may keep the sockets busy.
    for (Clock::time_point checked = Clock::now(); !message.is_done && !is_closed_;) {
      if (advance()) {
        wait->start_again();
      } else if (!unlocked(lock, [&] { return wait->pause(); })) {
        if (!message.is_done && !advance()) sleep(lock);
      }
      if (message.is_done || is_closed_ || Clock::now() - checked < Wait::slice) continue;
      checked = Clock::now();
      advance();
      check_for_departure(message);
      // A message that moves has not stalled, however long it takes.
      const uint64_t earlier = std::exchange(progress, queues_.progress_of(message));
      if (progress != earlier) unlocked(lock, [&] { wait.emplace(watchdog, Wait::socket_spins); });
      const int socket = queues_.socket_for(message);
      unlocked(lock, [&] {
        if (socket >= 0) path.check(world_, socket, message.peer());
        wait->check(message.peer(), socket);
      });
      wake_sleepers();
    }
    return message.is_done.load();
  });
}

bool Messenger::test(const Message& message) {
  return locked([&](Lock& lock) {
    if (!message.is_done) advance();
    if (message.is_done || is_closed_) return true;
    if (Clock::now() - last_test_ < Wait::slice) return false;
    last_test_ = Clock::now();
    check_for_departure(message);
    wake_sleepers();
    unlocked(lock, [this] { world_.rendezvous->check_for_abort(); });
    return message.is_done.load();
  });
}

void Messenger::flush() {
  for (const auto& send : locked([this](Lock&) { return queues_.unfinished_sends(); }))
    await(*send);
}

void Messenger::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  wake_sleepers();
  has_work_.notify_all();
}

void Messenger::finish() {
  close();
  locked([this](Lock& lock) {
    if (failure_) std::rethrow_exception(failure_);
    Watchdog watchdog(world_, stall_timeout_, journal_);
    std::optional<Wait> wait;
    MessageQueues::Undelivered earlier;
    while (const auto left = queues_.undelivered_send()) {
      if (left->send != watchdog.call()) watchdog.begin(left->send);
      queues_.discard_incoming();  // the peer may be waiting likewise
      unlocked(lock, [&] {
        if (std::exchange(earlier, *left) != *left) wait.emplace(watchdog, 0);
        wait->sleep_on({}, left->send.root);
      });
    }
  });
}

void Messenger::continue_in_background() {
  locked([this](Lock&) {
    if (queues_.is_idle()) return;
    is_wanted_ = true;
    if (!thread_.joinable()) thread_ = start_quiet_thread([this] { work_in_background(); });
    has_work_.notify_all();
  });
}

void Messenger::work_in_background() {
  mark_as_socket_thread();
  try {
    locked([this](Lock& lock) {
      while (!is_closed_) {
        if (!is_wanted_ || queues_.is_idle()) {
          is_wanted_ = false;
          has_work_.wait(lock);
        } else if (advance()) {
          unlocked(lock, [] {});  // lets a caller in
        } else {
          sleep(lock);
        }
      }
    });
  } catch (const std::exception&) {
    first_error_.take_current();
  }
}

}  // namespace xrun::worker
