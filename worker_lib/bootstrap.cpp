#include "worker_lib/bootstrap.hpp"

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <deque>

#include "common/error.hpp"
#include "common/random.hpp"

namespace xrun::worker {
namespace {

constexpr size_t token_bytes = 16;
constexpr size_t most_unknown_callers = 64;

std::string memory_key(int node) { return fmt::format("libxrun/memory/{}", node); }
std::string port_key(int node) { return fmt::format("libxrun/port/{}", node); }

// A one-byte message with room for one descriptor.
struct DescriptorMessage {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
};

void send_descriptor(int socket, int descriptor) {
  DescriptorMessage message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof descriptor);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  // If the rank has just died, its agent reports that.
  if (sendmsg(socket, &message.header, MSG_NOSIGNAL) < 0 && errno != EPIPE) {
    fail_with_errno("cannot pass shared memory on");
  }
}

// Empty if the sender has gone.
Fd receive_descriptor(int socket) {
  DescriptorMessage message;
  if (recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC) <= 0) return {};
  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  if (rights == nullptr) fail("cannot receive shared memory; are too many files open?");
  int descriptor = -1;
  std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
  return Fd(descriptor);
}

Fd accept_or_nothing(int listener) {
  Fd connection = accept_connection(listener);
  if (!connection && errno != EAGAIN && errno != ECONNABORTED) {
    fail_with_errno("cannot accept a connection");
  }
  return connection;
}

// Takes as long wherever the difference is.
bool is_same_secret(std::string_view a, std::string_view b) {
  unsigned difference = a.size() ^ b.size();
  for (size_t i = 0; i < a.size() && i < b.size(); ++i) difference |= a[i] ^ b[i];
  return difference == 0;
}

}  // namespace

Bootstrap::Bootstrap(const World& world, const Watchdog& watchdog, size_t segment_override)
    : world_(world), watchdog_(watchdog), rendezvous_(*world.rendezvous) {
  if (world.rank == 0) {
    rendezvous_.put("libxrun/token", random_bytes(token_bytes));
    rendezvous_.put("libxrun/segment", to_bytes(uint64_t{segment_override}));
  }
  if (world.local_rank == 0 && world.local_size() > 1) {
    const std::string name = "xrun-memory-" + random_hex(24);
    local_listener_ = listen_local(name);
    rendezvous_.put(memory_key(world.node), name);
  }
  if (world.local_rank == 0 && world.nodes() > 1) {
    const Welcome& welcome = rendezvous_.welcome();
    tcp_listener_ = listen_tcp(welcome.nodes[world.node].address, welcome.ports);
    rendezvous_.put(port_key(world.node), to_bytes(local_port(tcp_listener_.get())));
  }
  rendezvous_.fence();
  segment_override_ = from_bytes<uint64_t>(fetch("libxrun/segment"));
  if (tcp_listener_) token_ = fetch("libxrun/token");
}

std::string Bootstrap::fetch(const std::string& key) {
  std::optional<std::string> value = rendezvous_.get(key);
  if (!value) fail("no rank published {}", key);
  return std::move(*value);
}

void Bootstrap::await(int descriptor, short event, int peer) {
  pollfd awaited{descriptor, event, 0};
  for (Wait wait(watchdog_, 0); !wait.sleep_on({&awaited, 1}, peer);) {
  }
}

Fd Bootstrap::share_memory(size_t bytes) {
  if (world_.local_rank != 0) {
    const int leader = world_.leader_of(world_.node);
    const Fd socket = connect_local(fetch(memory_key(world_.node)));
    if (!socket && errno != ECONNREFUSED) fail_with_errno("cannot reach the node's first rank");
    if (!socket || !peer_is_same_user(socket.get())) watchdog_.report_departure(leader);
    await(socket.get(), POLLIN, leader);
    Fd memory = receive_descriptor(socket.get());
    if (!memory) watchdog_.report_departure(leader);
    return memory;
  }
  Fd memory(memfd_create("xrun", MFD_CLOEXEC));
  if (!memory || ftruncate(memory.get(), static_cast<off_t>(bytes)) != 0) {
    fail_with_errno("cannot make shared memory");
  }
  for (int served = 1; served < world_.local_size();) {
    await(local_listener_.get(), POLLIN, world_.local_peer(served));
    const Fd socket = accept_or_nothing(local_listener_.get());
    if (!socket || !peer_is_same_user(socket.get())) continue;
    send_descriptor(socket.get(), memory.get());
    ++served;
  }
  return memory;
}

// The higher node dials, which succeeds before the lower one accepts, so nobody waits in a cycle.
Connections Bootstrap::connect_leaders() {
  Connections connections;
  if (!tcp_listener_) return connections;
  const std::vector<int> neighbours = Scheduler(world_.node, world_.nodes()).neighbours();
  for (const int node : neighbours) {
    if (node < world_.node) connections[node] = dial(node);
  }
  admit_callers(neighbours, connections);
  return connections;
}

Fd Bootstrap::dial(int node) {
  const IpAddress address = rendezvous_.welcome().nodes[node].address;
  const int port = from_bytes<int>(fetch(port_key(node)));
  Fd socket = begin_connect_tcp(address, port);
  int error = errno;
  if (socket) {
    await(socket.get(), POLLOUT, world_.leader_of(node));
    error = connect_result(socket.get());
  }
  const std::string password = token_ + to_bytes(world_.node);
  if (error == 0 && send(socket.get(), password.data(), password.size(), MSG_NOSIGNAL) < 0) {
    error = errno;
  }
  if (error == 0) return socket;
  // If the peer has died, its agent's report is the better story.
  rendezvous_.check_for_abort(500ms);
  fail("cannot connect to {} at {} port {}: {}", world_.name_of(world_.leader_of(node)),
       address.text(), port, errno_text(error));
}

// Callers are heard all at once, so that a silent stranger delays nobody.
void Bootstrap::admit_callers(const std::vector<int>& neighbours, Connections& connections) {
  struct Caller {
    Fd socket;
    std::string said;
  };
  constexpr size_t password_bytes = token_bytes + sizeof(int);
  const auto listen_to = [&](Caller& caller) {
    char buffer[password_bytes];
    const auto size =
        read_available(caller.socket.get(), buffer, password_bytes - caller.said.size());
    caller.said.append(buffer, size.value_or(0));
    if (size != 0 && caller.said.size() < password_bytes) return;
    if (size != 0 && is_same_secret(caller.said.substr(0, token_bytes), token_)) {
      connections[from_bytes<int>(caller.said.substr(token_bytes))] = std::move(caller.socket);
    }
    caller.socket.reset();
  };

  std::deque<Caller> callers;
  for (const int node : neighbours) {
    for (Wait wait(watchdog_, 0); !connections.contains(node);) {
      std::vector<pollfd> sockets = {{tcp_listener_.get(), POLLIN, 0}};
      for (const Caller& caller : callers) sockets.push_back({caller.socket.get(), POLLIN, 0});
      if (!wait.sleep_on(sockets, world_.leader_of(node))) continue;
      if (Fd socket = accept_or_nothing(tcp_listener_.get()))
        callers.push_back({std::move(socket)});
      std::for_each(callers.begin(), callers.end(), listen_to);
      std::erase_if(callers, [](const Caller& caller) { return !caller.socket; });
      if (callers.size() > most_unknown_callers) callers.pop_front();
    }
  }
}

}  // namespace xrun::worker
