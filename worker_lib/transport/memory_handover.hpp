// Passing a node's shared memory, an anonymous file, from its first rank to the others.
#pragma once

#include <stdexcept>
#include <thread>

#include "common/os/fd.hpp"

namespace xrun::worker {

// The system denies it, and the ranks can still use TCP.
struct NoSharedMemory : std::runtime_error {
  // Adds errno's text.
  static NoSharedMemory after(std::string_view action);
  using std::runtime_error::runtime_error;
};

Fd make_shared_memory(size_t bytes);

// While it lives, it gives the memory to this user's callers who send the token. That takes a
// thread, because only the fence that follows can tell whether more will call.
class MemoryServer {
 public:
  // `memory` must stay open. A copy would not do, since closing it drops the rank's lock.
  MemoryServer(Fd listener, int memory, std::string token);
  MemoryServer(const MemoryServer&) = delete;
  MemoryServer& operator=(const MemoryServer&) = delete;
  ~MemoryServer();

 private:
  void serve() const;
  bool await(int descriptor) const;

  Fd listener_;
  int memory_;
  std::string token_;
  Pipe stop_ = make_pipe();
  std::thread thread_;
};

// The socket turns readable when take_memory will not block.
Fd ask_for_memory(const std::string& socket_name, const std::string& token);
void give_memory(int socket, int memory);
Fd take_memory(int socket);

}  // namespace xrun::worker
