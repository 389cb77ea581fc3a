#include "worker_lib/transport/switchboard.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cerrno>

#include "common/error.hpp"
#include "common/os/random.hpp"
#include "rendezvous/client/interruption.hpp"
#include "worker_lib/transport/reachability.hpp"
#include "worker_lib/transport/wait.hpp"

namespace xrun::worker {
namespace {

// A rank that has retired a communicator says so at once. Any other stays silent.
constexpr Duration time_to_answer_a_probe = 1s;

bool says_finalized(int probe) {
  char word = 0;
  return recv(probe, &word, 1, 0) == 1;
}

// The first ports of a range are left to those who cannot do without one, such as the leader of a
// later xrun_init.
Fd listen_beyond_reserve(const IpAddress& address, PortRange ports) {
  constexpr int reserve = 5;
  if (ports.first != 0) ports.first += reserve;
  return ports.first <= ports.last ? try_listen_tcp(address, ports) : Fd();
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

std::string Switchboard::listen(const Place& groups) {
  groups_ = groups;
  if (groups.nodes() > 1 && own_.port == 0) {
    const IpAddress& address = host_address_of(job_.rank);
    const PortRange ports = job_.rendezvous->welcome().ports;
    if (Fd listener = groups.local_rank == 0 ? listen_tcp(address, ports)
                                             : listen_beyond_reserve(address, ports)) {
      own_.port = local_port(listener.get());
      acceptor_.add_listener(std::move(listener), tune);
    }
  }
  if (groups.local_size() > 1 && own_.socket_name.empty()) {
    try {
      const std::string name = "xrun-rank-" + random_hex(24);
      acceptor_.add_listener(listen_local(name), [](int) {});
      own_.socket_name = name;
    } catch (const Error&) {
      // The sandbox that denies this denies shared memory too, and that is reported.
    }
  }
  return to_bytes(own_);
}

void Switchboard::open(std::string token, std::string key_prefix, size_t segment_override) {
  acceptor_.open(token);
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

bool Switchboard::listens(int job_rank) {
  const Address& address = address_of(job_rank);
  return is_remote(job_rank) ? address.port != 0 : !address.socket_name.empty();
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
    if (Socket socket = acceptor_.take(line)) return socket;
    if (is_gone) watchdog.report_departure(peer);
    // The rendezvous sees who leaves during xrun_init.
    is_gone = !wait.sleep_on({&rung, 1}, peer) && !watchdog.call().is_init() &&
              has_left(watchdog.world(), peer);
  }
}

bool Switchboard::has_left(const World& world, int peer) {
  const int job_rank = world.job_rank(peer);
  const std::lock_guard lock(mutex_);
  Probe& probe = probes_[world.id][job_rank];
  // Its last words may still be on their way.
  if (probe.gone_at)
    return Clock::now() - *probe.gone_at > (acceptor_.has_unknown_callers() ? 2s : 100ms);
  if (!probe.socket) {
    if (!listens(job_rank)) return false;
    Socket socket = begin_connect(job_rank);
    if (!socket && errno == ECONNREFUSED) probe.gone_at = Clock::now();
    probe.socket = std::move(socket);
    probe.is_introduced = false;
    return false;
  }
  pollfd state{probe.socket->get(), POLLIN | POLLOUT, 0};
  if (poll(&state, 1, 0) <= 0) return false;
  if (state.revents != POLLOUT) {
    // A mere hang-up proves nothing, since a crowded listener does that to silent callers.
    if (connect_result(state.fd) == ECONNREFUSED || says_finalized(state.fd))
      probe.gone_at = Clock::now();
    probe.socket.reset();
  } else if (!std::exchange(probe.is_introduced, true)) {
    introduce(state.fd, {world.id, Purpose::probe, job_.rank});
  }
  return false;
}

void Switchboard::retire(const World& world) {
  acceptor_.retire(world.id);
  const std::lock_guard lock(mutex_);
  probes_.erase(world.id);
}

bool Switchboard::has_retired(int job_rank, uint64_t communicator) {
  const Uninterrupted for_a_moment;
  Socket probe;
  try {
    const std::lock_guard lock(mutex_);
    if (listens(job_rank)) probe = begin_connect(job_rank);
  } catch (const std::exception&) {
    return false;  // the job has failed already
  }
  const auto is_ready = [&](short event) {
    pollfd state{probe->get(), event, 0};
    return wait_interruptibly(time_to_answer_a_probe, [&](Duration slice) {
      return poll(&state, 1, static_cast<int>(slice.count())) > 0;
    });
  };
  return probe && is_ready(POLLOUT) &&
         introduce(probe->get(), {communicator, Purpose::probe, job_.rank}) && is_ready(POLLIN) &&
         says_finalized(probe->get());
}

}  // namespace xrun::worker
