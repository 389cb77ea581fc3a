// libpmix reads a caller's handshake with a blocking call on its only working thread, so one
// silent connection to its port would hang the job. Ranks reach it through the agent, so this
// takes the place of the C library's accept and turns everybody else away. xrun itself uses
// accept4.
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "common/net/tcp_peer.hpp"
#include "common/os/fd.hpp"

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int accept(int listener, sockaddr* address,
                                                     socklen_t* size) {
  xrun::Fd connection(accept4(listener, address, size, 0));
  if (!connection) return -1;
  if (xrun::tcp_peer_is_process(connection.get(), getppid())) return connection.release();
  shutdown(connection.get(), SHUT_WR);  // so the caller reads an end, not a reset
  connection.reset();
  errno = ECONNABORTED;
  return -1;
}
