#include "worker_lib/transport/memory_handover.hpp"

#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "common/error.hpp"
#include "common/net/secret.hpp"
#include "common/net/socket.hpp"
#include "common/os/process.hpp"

namespace xrun::worker {

// The message is an errno value.
void give_memory(int socket, int memory) {
  const std::string no_error(sizeof errno, '\0');
  if (send_with_descriptors(socket, no_error, {&memory, 1}) >= 0) return;
  const int error = errno;
  send(socket, &error, sizeof error, MSG_NOSIGNAL);
}

NoSharedMemory NoSharedMemory::after(std::string_view action) {
  return NoSharedMemory(fmt::format("{}: {}", action, errno_text(errno)));
}

Fd make_shared_memory(size_t bytes) {
  Fd memory(memfd_create("xrun", MFD_CLOEXEC));
  if (!memory) throw NoSharedMemory::after("memfd_create failed");
  if (ftruncate(memory.get(), static_cast<off_t>(bytes)) != 0) {
    throw NoSharedMemory::after("cannot size the memory");
  }
  return memory;
}

MemoryServer::MemoryServer(Fd listener, int memory, std::string token)
    : listener_(std::move(listener)), memory_(memory), token_(std::move(token)) {
  const AllSignalsBlocked inherited_by_thread;
  try {
    thread_ = std::thread([this] {
      serve();
      listener_.reset();  // nobody is left waiting if it gave up
    });
  } catch (const std::system_error& error) {
    throw NoSharedMemory(fmt::format("cannot start a thread to pass it on: {}", error.what()));
  }
}

MemoryServer::~MemoryServer() {
  write_all(stop_.write_end.get(), "x");
  thread_.join();
}

// In a user namespace that maps nobody all users look alike, hence the token.
void MemoryServer::serve() const {
  while (await(listener_.get())) {
    const Fd caller = accept_connection(listener_.get());
    if (!caller && errno != EAGAIN && errno != ECONNABORTED) return;
    if (!caller || !peer_is_same_user(caller.get()) || !await(caller.get())) continue;
    std::string received(token_.size(), '\0');
    received.resize(read_available(caller.get(), received.data(), received.size()).value_or(0));
    if (is_same_secret(received, token_)) give_memory(caller.get(), memory_);
  }
}

// False once it is time to stop.
bool MemoryServer::await(int descriptor) const {
  pollfd events[] = {{stop_.read_end.get(), POLLIN, 0}, {descriptor, POLLIN, 0}};
  return TEMP_FAILURE_RETRY(poll(events, 2, -1)) > 0 && events[0].revents == 0;
}

Fd ask_for_memory(const std::string& socket_name, const std::string& token) {
  Fd socket = connect_local(socket_name);
  if (!socket) throw NoSharedMemory::after("cannot reach the node's first rank");
  if (!peer_is_same_user(socket.get())) throw NoSharedMemory("the first rank is another user's");
  send(socket.get(), token.data(), token.size(), MSG_NOSIGNAL);
  return socket;
}

Fd take_memory(int socket) {
  int error = 0;
  Fd memory;
  const ssize_t size =
      receive_with_descriptor(socket, {reinterpret_cast<char*>(&error), sizeof error}, memory);
  if (size < 0) throw NoSharedMemory::after("cannot receive the descriptor");
  if (size == 0) throw NoSharedMemory("the node's first rank withholds it");
  if (error != 0) {
    errno = error;
    throw NoSharedMemory::after("the node's first rank cannot pass the descriptor");
  }
  if (!memory) throw NoSharedMemory("the system dropped the descriptor on its way");
  return memory;
}

}  // namespace xrun::worker
