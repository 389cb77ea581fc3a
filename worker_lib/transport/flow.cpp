#include "worker_lib/transport/flow.hpp"

#include <sys/uio.h>

#include <atomic>
#include <cerrno>

#include "common/error.hpp"

namespace xrun::worker {
namespace {

// A sandbox that forbids passing descriptors may do so by denying sendmsg and recvmsg.
std::atomic<bool> may_use_vectors = true;

// After that, plainer calls are used.
bool is_denied(ssize_t result) {
  if (result >= 0 || (errno != EPERM && errno != EACCES && errno != ENOSYS)) return false;
  may_use_vectors = false;
  return true;
}

}  // namespace

// Not vmsplice: it saves a copy but is as often slower, and keeps the caller's buffer in use until
// the peer has read it.
Flow::Progress Flow::send_some(const World& world) {
  if (done()) return Progress::none;
  iovec parts[2];
  const msghdr message = remainder(parts);
  if (may_use_vectors) {
    const ssize_t result = sendmsg(socket, &message, MSG_NOSIGNAL);
    if (!is_denied(result)) return advance(world, result);
  }
  const iovec& next = parts[signature_left > 0 ? 0 : 1];
  return advance(world, send(socket, next.iov_base, next.iov_len, MSG_NOSIGNAL));
}

Flow::Progress Flow::receive_some(const World& world) {
  if (done()) return Progress::none;
  iovec parts[2];
  msghdr message = remainder(parts);
  if (may_use_vectors) {
    const ssize_t result = recvmsg(socket, &message, 0);
    if (!is_denied(result)) return advance(world, result);
  }
  return advance(world, readv(socket, parts, 2));
}

msghdr Flow::remainder(iovec (&parts)[2]) {
  parts[0] = {reinterpret_cast<char*>(&signature + 1) - signature_left, signature_left};
  parts[1] = {data, data_left};
  return {.msg_iov = parts, .msg_iovlen = 2};
}

Flow::Progress Flow::advance(const World& world, ssize_t result) {
  if (result < 0 && (errno == EAGAIN || errno == EINTR)) return Progress::none;
  // Whether the peer has really left is checked by whoever hears the report.
  if (result == 0 ||
      (result < 0 && (errno == EPIPE || errno == ECONNRESET || errno == ECONNABORTED))) {
    return Progress::peer_closed;
  }
  if (result < 0) {
    const std::string cause = errno_text(errno);
    fail("the connection to {} failed: {}", world.name_of(peer), cause);
  }
  const size_t of_signature = std::min<size_t>(result, signature_left);
  signature_left -= of_signature;
  data += result - of_signature;
  data_left -= result - of_signature;
  return Progress::some;
}

}  // namespace xrun::worker
