#include "worker_lib/transport/switchboard.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include <cerrno>

#include "common/error.hpp"
#include "common/net/secret.hpp"
#include "common/os/random.hpp"
#include "worker_lib/transport/reachability.hpp"
#include "worker_lib/transport/wait.hpp"

namespace xrun::worker {
namespace {

constexpr size_t most_unknown_callers = 64;

Socket accept_or_nothing(const Socket& listener) {
  if (!listener) return nullptr;
  Fd connection = accept_connection(listener->get());
  if (!connection && errno != EAGAIN && errno != ECONNABORTED) {
    fail_with_errno("cannot accept a connection");
  }
  return keep_from_children(std::move(connection));
}

void tune(int socket) {
  Reachability::prepare(socket);
  avoid_pacing(socket);
}

}  // namespace

void avoid_pacing(int socket) {
  char current[32] = {};
  socklen_t size = sizeof current - 1;
  getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, current, &size);
  if (!std::string_view(current).starts_with("bbr")) return;
  for (const std::string_view name : {"cubic", "reno"}) {
    if (setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name.data(), name.size()) == 0) return;
  }
}

void await_socket(const Watchdog& watchdog, int socket, short event, int peer) {
  pollfd awaited{socket, event, 0};
  Reachability reachability;
  for (Wait wait(watchdog, 0); !wait.sleep_on({&awaited, 1}, peer);) {
    reachability.check(watchdog.world(), socket, peer);
  }
}

Switchboard::Switchboard(const World& job) : job_(job), epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) fail_with_errno("cannot wait for connections");
}

std::string Switchboard::listen(const Place& groups) {
  groups_ = groups;
  if (groups.nodes() > 1 && !tcp_listener_) {
    const auto open_port = groups.local_rank == 0 ? listen_tcp : try_listen_tcp;
    tcp_listener_ =
        keep_from_children(open_port(host_address_of(job_.rank), job_.rendezvous->welcome().ports));
    if (tcp_listener_) own_.port = local_port(tcp_listener_->get());
    watch(tcp_listener_, EPOLL_CTL_ADD);
  }
  if (groups.local_size() > 1 && !local_listener_) {
    try {
      const std::string name = "xrun-rank-" + random_hex(24);
      local_listener_ = keep_from_children(listen_local(name));
      own_.socket_name = name;
    } catch (const Error&) {
      // The sandbox that denies this denies shared memory too, and that is reported.
    }
    watch(local_listener_, EPOLL_CTL_ADD);
  }
  return to_bytes(own_);
}

void Switchboard::open(std::string token, std::string key_prefix, size_t segment_override) {
  token_ = std::move(token);
  key_prefix_ = std::move(key_prefix);
  segment_override_ = segment_override;
}

const IpAddress& Switchboard::host_address_of(int job_rank) const {
  return job_.rendezvous->welcome().nodes[job_.map.node_of(job_rank)].address;
}

const Switchboard::Address& Switchboard::address_of(int job_rank) {
  if (!addresses_.contains(job_rank)) {
    const std::string key = key_prefix_ + std::to_string(job_rank);
    const std::optional<std::string> value = job_.rendezvous->get(key);
    if (!value) fail("no rank published {}", key);
    addresses_[job_rank] = from_bytes<Address>(*value);
  }
  return addresses_[job_rank];
}

// On failure it is null, and errno says why.
Socket Switchboard::begin_connect(int job_rank) {
  const Address& address = address_of(job_rank);
  if (is_remote(job_rank)) {
    if (address.port == 0) {
      fail("{} found no free port; this program needs one for each rank ({})",
           job_.name_of(job_rank), job_.rendezvous->name_of_setting("--port-range"));
    }
    return keep_from_children(begin_connect_tcp(host_address_of(job_rank), address.port));
  }
  if (address.socket_name.empty())
    fail("{} cannot listen on a Unix socket", job_.name_of(job_rank));
  Socket socket = keep_from_children(connect_local(address.socket_name));
  if (!socket || peer_is_same_user(socket->get())) return socket;
  socket.reset();
  errno = ECONNREFUSED;  // the rank is gone, and a stranger has taken its name
  return nullptr;
}

bool Switchboard::introduce(int socket, const Line& line) const {
  const std::string words = token_ + std::string(reinterpret_cast<const char*>(&line), sizeof line);
  return send(socket, words.data(), words.size(), MSG_NOSIGNAL) >= 0;
}

Socket Switchboard::dial(const Watchdog& watchdog, int peer, Purpose purpose) {
  const World& world = watchdog.world();
  const int job_rank = world.job_rank(peer);
  std::unique_lock lock(mutex_);
  const int port = address_of(job_rank).port;
  Socket socket = begin_connect(job_rank);
  int error = errno;
  lock.unlock();
  if (socket) {
    await_socket(watchdog, socket->get(), POLLOUT, peer);
    error = connect_result(socket->get());
  }
  if (error == 0 && !introduce(socket->get(), {world.id, purpose, world.rank})) error = errno;
  if (error == 0) {
    if (is_remote(job_rank)) tune(socket->get());
    return socket;
  }
  const bool is_gone = error == ECONNREFUSED || error == ECONNRESET || error == EPIPE;
  if (is_gone && !watchdog.call().is_init()) return nullptr;
  // If the peer has died, its agent's report explains more.
  job_.rendezvous->check_for_abort(500ms);
  const std::string where =
      is_remote(job_rank) ? fmt::format(" at {} port {}", host_address_of(job_rank).text(), port)
                          : "";
  fail(Cause::unreachable, "cannot connect to {}{}: {}", world.name_of(peer), where,
       errno_text(error));
}

Socket Switchboard::answer(const Watchdog& watchdog, int peer, Purpose purpose) {
  const Line line{watchdog.world().id, purpose, peer};
  pollfd rung{bell(), POLLIN, 0};
  bool is_gone = false;
  for (Wait wait(watchdog, 0);;) {
    if (Socket socket = take(line)) return socket;
    if (is_gone) watchdog.report_departure(peer);
    // The rendezvous sees who leaves during xrun_init.
    is_gone = !wait.sleep_on({&rung, 1}, peer) && !watchdog.call().is_init() &&
              has_left(watchdog.world(), peer);
  }
}

Socket Switchboard::take(const Line& line) {
  const std::lock_guard lock(mutex_);
  accept_callers();
  auto found = unanswered_.extract(line);
  return found ? std::move(found.mapped()) : nullptr;
}

std::map<int, Socket> Switchboard::answer_all(const World& world, Purpose purpose) {
  const std::lock_guard lock(mutex_);
  accept_callers();
  std::map<int, Socket> answered;
  const auto end = unanswered_.lower_bound({world.id, purpose, world.size()});
  for (auto each = unanswered_.lower_bound({world.id, purpose, 0}); each != end;) {
    answered[each->first.caller] = std::move(each->second);
    each = unanswered_.erase(each);
  }
  return answered;
}

bool Switchboard::has_left(const World& world, int peer) {
  const int job_rank = world.job_rank(peer);
  const std::lock_guard lock(mutex_);
  Probe& probe = probes_[job_rank];
  if (probe.refused_at) {
    // Its last words may still be on their way.
    accept_callers();
    return Clock::now() - *probe.refused_at > (callers_.empty() ? 100ms : 2s);
  }
  if (!probe.socket) {
    if (is_remote(job_rank) && address_of(job_rank).port == 0) return false;
    Socket socket = begin_connect(job_rank);
    if (!socket && errno == ECONNREFUSED) probe.refused_at = Clock::now();
    probe.socket = std::move(socket);
    probe.is_introduced = false;
    return false;
  }
  pollfd state{probe.socket->get(), POLLOUT | POLLRDHUP, 0};
  if (poll(&state, 1, 0) <= 0) return false;
  if (state.revents != POLLOUT) {
    // Only a refusal proves it, since a crowded listener hangs up on silent callers.
    if (connect_result(state.fd) == ECONNREFUSED) probe.refused_at = Clock::now();
    probe.socket.reset();
  } else if (!std::exchange(probe.is_introduced, true)) {
    introduce(state.fd, {0, Purpose::probe, job_.rank});
  }
  return false;
}

void Switchboard::watch(const Socket& socket, int change) {
  epoll_event readable{.events = EPOLLIN};
  if (socket && epoll_ctl(epoll_.get(), change, socket->get(), &readable) != 0)
    fail_with_errno("cannot wait for connections");
}

// All callers are read at once, so that a silent stranger delays nobody.
void Switchboard::accept_callers() {
  epoll_event event;
  while (epoll_wait(epoll_.get(), &event, 1, 0) > 0) {
    for (const Socket* listener : {&tcp_listener_, &local_listener_}) {
      Socket socket = accept_or_nothing(*listener);
      if (!socket) continue;
      if (listener == &tcp_listener_) tune(socket->get());
      watch(socket, EPOLL_CTL_ADD);
      callers_.push_back({std::move(socket)});
    }
    for (Caller& caller : callers_) read_introduction(caller);
    std::erase_if(callers_, [](const Caller& caller) { return !caller.socket; });
    for (; callers_.size() > most_unknown_callers; callers_.pop_front())
      watch(callers_.front().socket, EPOLL_CTL_DEL);
  }
}

void Switchboard::read_introduction(Caller& caller) {
  std::string rest(token_.size() + sizeof(Line) - caller.received.size(), '\0');
  const std::optional<size_t> size = read_available(caller.socket->get(), rest.data(), rest.size());
  caller.received.append(rest, 0, size.value_or(0));
  if (size != 0 && size != rest.size()) return;
  watch(caller.socket, EPOLL_CTL_DEL);
  if (size != 0 && is_same_secret(caller.received.substr(0, token_.size()), token_)) {
    Line line;
    std::memcpy(&line, &caller.received[token_.size()], sizeof line);
    unanswered_[line] = std::move(caller.socket);
  }
  caller.socket.reset();
}

}  // namespace xrun::worker
