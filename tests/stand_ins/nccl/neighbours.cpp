#include "neighbours.hpp"

#include <sys/un.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <string>
#include <thread>

namespace stand_in {
namespace {

sockaddr_un name_of(const Hello& hello, int rank) {
  sockaddr_un name{AF_UNIX};
  std::snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "stand-in-nccl/%" PRIx64 "/%zx/%d",
                hello.magic, std::hash<std::string>()(hello.host), rank);
  return name;
}

int new_socket() { return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); }

// Returns a connection that hangs up when the rank leaves, or -1 if there is none to wait for.
int connect_to(const sockaddr_un& name) {
  const int connection = new_socket();
  ucred owner{};
  socklen_t size = sizeof owner;
  if (connect(connection, reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0 &&
      getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &owner, &size) == 0 && owner.pid != getpid())
    return connection;
  close(connection);
  return -1;
}

}  // namespace

void Neighbours::join(const Hello& hello) {
  hello_ = hello;
  socket_ = new_socket();
  const sockaddr_un name = name_of(hello, hello.rank);
  if (::bind(socket_, reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0)
    listen(socket_, SOMAXCONN);
}

void Neighbours::leave() {
  if (const int held = socket_.exchange(-1); held >= 0) close(held);
}

void Neighbours::leave_and_await(const std::atomic<bool>& stop) {
  leave();
  for (int rank = 0; rank < hello_.ranks; ++rank) {
    const int connection = connect_to(name_of(hello_, rank));
    if (connection < 0) continue;
    for (char byte = 0; !stop && recv(connection, &byte, 1, 0) < 0 && errno == EAGAIN;)
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    close(connection);
  }
}

}  // namespace stand_in
