#include "worker_lib/transport/acceptor.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <cerrno>
#include <cstring>

#include "common/error.hpp"
#include "common/net/secret.hpp"
#include "common/net/socket.hpp"
#include "worker_lib/core/quiet_thread.hpp"
#include "worker_lib/core/sleeping_threads.hpp"

namespace xrun::worker {
namespace {

constexpr size_t most_unknown_callers = 64;
// A thread that waits for a caller should be the one to accept it, or it sleeps through the bell.
constexpr Duration head_start_of_waiters = 20ms;

Socket accept_or_nothing(const Socket& listener) {
  Fd connection = accept_connection(listener->get());
  if (!connection && errno != EAGAIN && errno != ECONNABORTED) {
    fail_with_errno("cannot accept a connection");
  }
  return keep_from_children(std::move(connection));
}

void say_finalized(const Line& line, const Socket& socket) {
  if (line.purpose == Line::Purpose::probe) send(socket->get(), "", 1, MSG_NOSIGNAL);
}

}  // namespace

Acceptor::Acceptor() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) fail_with_errno("cannot wait for connections");
}

Acceptor::~Acceptor() {
  if (!thread_.joinable()) return;
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

void Acceptor::add_listener(Fd listener, void (*prepare)(int socket)) {
  listeners_.push_back({keep_from_children(std::move(listener)), prepare});
  watch(listeners_.back().socket, EPOLL_CTL_ADD);
}

Socket Acceptor::take(const Line& line) {
  const std::lock_guard lock(mutex_);
  accept_callers();
  auto found = unanswered_.extract(line);
  return found ? std::move(found.mapped()) : nullptr;
}

std::map<int, Socket> Acceptor::take_all(uint64_t communicator, Line::Purpose purpose) {
  const std::lock_guard lock(mutex_);
  accept_callers();
  std::map<int, Socket> taken;
  const auto end = unanswered_.upper_bound({communicator, purpose, INT32_MAX});
  for (auto each = unanswered_.lower_bound({communicator, purpose, 0}); each != end;) {
    taken[each->first.caller] = std::move(each->second);
    each = unanswered_.erase(each);
  }
  return taken;
}

bool Acceptor::has_unknown_callers() {
  const std::lock_guard lock(mutex_);
  accept_callers();
  return !callers_.empty();
}

void Acceptor::retire(uint64_t communicator) {
  const std::lock_guard lock(mutex_);
  retired_.insert(communicator);
  for (auto each = unanswered_.lower_bound({communicator});
       each != unanswered_.end() && each->first.communicator == communicator;) {
    say_finalized(each->first, each->second);
    each = unanswered_.erase(each);
  }
  if (thread_.joinable()) return;
  stop_.reset(eventfd(0, EFD_CLOEXEC));
  if (!stop_) fail_with_errno("cannot wait for connections");
  thread_ = start_quiet_thread([this] { accept_in_background(); });
}

void Acceptor::accept_in_background() {
  mark_as_socket_thread();
  for (pollfd events[] = {{stop_.get(), POLLIN, 0}, {bell(), POLLIN, 0}};;) {
    poll(events, 2, -1);
    if (poll(events, 1, head_start_of_waiters.count()) > 0) return;
    try {
      const std::lock_guard lock(mutex_);
      accept_callers();
    } catch (const Error&) {
      continue;  // out of descriptors, which a call that needs one reports
    }
  }
}

void Acceptor::watch(const Socket& socket, int change) {
  epoll_event readable{.events = EPOLLIN};
  if (epoll_ctl(epoll_.get(), change, socket->get(), &readable) != 0)
    fail_with_errno("cannot wait for connections");
}

// All callers are read at once, so that a silent stranger delays nobody.
void Acceptor::accept_callers() {
  epoll_event event;
  while (epoll_wait(epoll_.get(), &event, 1, 0) > 0) {
    for (const Listener& listener : listeners_) {
      Socket socket = accept_or_nothing(listener.socket);
      if (!socket) continue;
      listener.prepare(socket->get());
      watch(socket, EPOLL_CTL_ADD);
      callers_.push_back({std::move(socket)});
    }
    for (Caller& caller : callers_) read_introduction(caller);
    std::erase_if(callers_, [](const Caller& caller) { return !caller.socket; });
    for (; callers_.size() > most_unknown_callers; callers_.pop_front())
      watch(callers_.front().socket, EPOLL_CTL_DEL);
  }
}

void Acceptor::read_introduction(Caller& caller) {
  std::string rest(token_.size() + sizeof(Line) - caller.received.size(), '\0');
  const std::optional<size_t> size = read_available(caller.socket->get(), rest.data(), rest.size());
  caller.received.append(rest, 0, size.value_or(0));
  if (size != 0 && size != rest.size()) return;
  watch(caller.socket, EPOLL_CTL_DEL);
  Socket socket = std::move(caller.socket);
  if (size == 0 || !is_same_secret(caller.received.substr(0, token_.size()), token_)) return;
  Line line;
  std::memcpy(&line, &caller.received[token_.size()], sizeof line);
  if (retired_.contains(line.communicator)) return say_finalized(line, socket);
  unanswered_[line] = std::move(socket);
}

}  // namespace xrun::worker
