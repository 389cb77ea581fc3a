#include "worker_lib/transport/bootstrap.hpp"

#include <sys/socket.h>

#include <cerrno>
#include <deque>
#include <set>

#include "common/error.hpp"
#include "common/net/secret.hpp"
#include "common/os/random.hpp"
#include "common/text/text.hpp"
#include "worker_lib/transport/reachability.hpp"
#include "worker_lib/transport/wait.hpp"

namespace xrun::worker {
namespace {

constexpr size_t token_bytes = 16;
constexpr size_t most_unknown_callers = 64;

Fd accept_or_nothing(int listener) {
  Fd connection = accept_connection(listener);
  if (!connection && errno != EAGAIN && errno != ECONNABORTED) {
    fail_with_errno("cannot accept a connection");
  }
  return connection;
}

RankMap dissolve(const RankMap& map, const std::set<int>& groups) {
  std::vector<int> group_of_rank(map.size());
  int last = -1;
  for (const int rank : map.ranks_by_node()) {
    if (map.local_rank(rank) == 0 || groups.contains(map.node_of(rank))) ++last;
    group_of_rank[rank] = last;
  }
  return RankMap(std::move(group_of_rank));
}

}  // namespace

Bootstrap::Bootstrap(const World& world, const Place& place, const Watchdog& watchdog,
                     size_t segment_override)
    : world_(world), place_(place), watchdog_(watchdog), rendezvous_(*world.rendezvous) {
  if (place.rank == 0) {
    rendezvous_.put(key("token"), random_bytes(token_bytes));
    rendezvous_.put(key("segment"), to_bytes(uint64_t{segment_override}));
  }
  if (place.local_rank == 0 && place.local_size() > 1) {
    try {
      const std::string name = "xrun-memory-" + random_hex(24);
      local_listener_ = listen_local(name);
      rendezvous_.put(key("memory", place.node), name);
    } catch (const Error& error) {
      local_listener_problem_ = error.what();
    }
  }
  if (place.local_rank == 0 && place.nodes() > 1) {
    tcp_listener_ = listen_tcp(address_of(place.node), rendezvous_.welcome().ports);
    rendezvous_.put(key("port", place.node), to_bytes(local_port(tcp_listener_.get())));
  }
  rendezvous_.fence();
  segment_override_ = from_bytes<uint64_t>(fetch(key("segment")));
  token_ = fetch(key("token"));
}

// Each try has more groups than the last, and so keys of its own.
std::string Bootstrap::key(std::string_view name, std::optional<int> group) const {
  const int added = place_.nodes() - world_.nodes();
  return fmt::format("libxrun{}/{}{}", added > 0 ? fmt::format("+{}", added) : "", name,
                     group ? fmt::format("/{}", *group) : "");
}

std::string Bootstrap::fetch(const std::string& name) {
  std::optional<std::string> value = rendezvous_.get(name);
  if (!value) fail("no rank published {}", name);
  return std::move(*value);
}

void Bootstrap::await(int descriptor, short event, int peer) {
  pollfd awaited{descriptor, event, 0};
  Reachability reachability;
  for (Wait wait(watchdog_, 0); !wait.sleep_on({&awaited, 1}, peer);) {
    reachability.check(world_, descriptor, peer);
  }
}

const IpAddress& Bootstrap::address_of(int group) const {
  return rendezvous_.welcome().nodes[world_.map.node_of(place_.leader_of(group))].address;
}

void Bootstrap::share_memory(size_t bytes, Fd& memory) {
  if (place_.local_size() == 1) return;
  if (place_.local_rank == 0) {
    Fd listener = std::move(local_listener_);  // if it closes, the others stop waiting
    if (!listener) throw NoSharedMemory(local_listener_problem_);
    memory = make_shared_memory(bytes);
    memory_server_.emplace(std::move(listener), memory.get(), token_);
    return;
  }
  const std::optional<std::string> name = rendezvous_.get(key("memory", place_.node));
  if (!name) throw NoSharedMemory("the node's first rank offers none");
  const Fd socket = ask_for_memory(*name, token_);
  await(socket.get(), POLLIN, place_.leader_of(place_.node));
  memory = take_memory(socket.get());
}

std::optional<RankMap> Bootstrap::agree_on_memory(const std::optional<std::string>& problem) {
  if (place_.nodes() == place_.size()) return std::nullopt;
  if (problem) {
    rendezvous_.put(key("unshared"), "");
    rendezvous_.put(key(place_.local_rank == 0 ? "leaders-problem" : "problem", place_.node),
                    fmt::format("{}: {}", world_.name_of(world_.rank), *problem));
  }
  rendezvous_.fence();
  memory_server_.reset();
  if (!rendezvous_.get(key("unshared"))) return std::nullopt;

  std::set<int> groups;
  std::vector<std::string> hosts;
  std::string reason;
  for (int group = 0; group < place_.nodes(); ++group) {
    // The others' problems may merely follow from the leader's.
    std::optional<std::string> reported = rendezvous_.get(key("leaders-problem", group));
    if (!reported) reported = rendezvous_.get(key("problem", group));
    if (!reported) continue;
    groups.insert(group);
    hosts.push_back(rendezvous_.welcome().nodes[world_.map.node_of(place_.leader_of(group))].host);
    if (reason.empty()) reason = *reported;
  }
  if (place_.rank == 0) {
    rendezvous_.notify("shared memory",
                       fmt::format("the ranks on {} cannot share memory, and use TCP, which is "
                                   "slower ({})",
                                   list_some(hosts), reason));
  }
  return dissolve(place_.map, groups);
}

// The higher group dials, which succeeds before the lower one accepts, so nobody waits in a cycle.
Connections Bootstrap::connect_leaders(const std::vector<int>& neighbours) {
  Connections connections;
  if (!tcp_listener_) return connections;
  for (const int group : neighbours) {
    if (group < place_.node) connections[group] = dial(group);
  }
  accept_neighbours(neighbours, connections);
  return connections;
}

Fd Bootstrap::dial(int group) {
  const IpAddress address = address_of(group);
  const int port = from_bytes<int>(fetch(key("port", group)));
  Fd socket = begin_connect_tcp(address, port);
  int error = errno;
  if (socket) {
    await(socket.get(), POLLOUT, place_.leader_of(group));
    error = connect_result(socket.get());
  }
  const std::string password = token_ + to_bytes(place_.node);
  if (error == 0 && send(socket.get(), password.data(), password.size(), MSG_NOSIGNAL) < 0) {
    error = errno;
  }
  if (error == 0) return socket;
  // If the peer has died, its agent's report explains more.
  rendezvous_.check_for_abort(500ms);
  fail(Cause::unreachable, "cannot connect to {} at {} port {}: {}",
       world_.name_of(place_.leader_of(group)), address.text(), port, errno_text(error));
}

// All callers are read at once, so that a silent stranger delays nobody.
void Bootstrap::accept_neighbours(const std::vector<int>& neighbours, Connections& connections) {
  struct Caller {
    Fd socket;
    std::string received;
  };
  constexpr size_t password_bytes = token_bytes + sizeof(int);
  const auto read_password = [&](Caller& caller) {
    char buffer[password_bytes];
    const auto size =
        read_available(caller.socket.get(), buffer, password_bytes - caller.received.size());
    caller.received.append(buffer, size.value_or(0));
    if (size != 0 && caller.received.size() < password_bytes) return;
    if (size != 0 && is_same_secret(caller.received.substr(0, token_bytes), token_)) {
      connections[from_bytes<int>(caller.received.substr(token_bytes))] = std::move(caller.socket);
    }
    caller.socket.reset();
  };

  std::deque<Caller> callers;
  for (const int group : neighbours) {
    for (Wait wait(watchdog_, 0); !connections.contains(group);) {
      std::vector<pollfd> sockets = {{tcp_listener_.get(), POLLIN, 0}};
      for (const Caller& caller : callers) sockets.push_back({caller.socket.get(), POLLIN, 0});
      if (!wait.sleep_on(sockets, place_.leader_of(group))) continue;
      if (Fd socket = accept_or_nothing(tcp_listener_.get()))
        callers.push_back({std::move(socket)});
      std::for_each(callers.begin(), callers.end(), read_password);
      std::erase_if(callers, [](const Caller& caller) { return !caller.socket; });
      if (callers.size() > most_unknown_callers) callers.pop_front();
    }
  }
}

}  // namespace xrun::worker
