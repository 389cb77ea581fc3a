#include "common/os/fd.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "common/error.hpp"

namespace xrun {

void Fd::reset(int fd) {
  if (fd_ >= 0) {
    const int saved = errno;
    close(fd_);
    errno = saved;
  }
  fd_ = fd;
}

Pipe make_pipe() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) fail_with_errno("cannot make a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

std::pair<Fd, Fd> make_socket_pair() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    fail_with_errno("cannot make a socket pair");
  }
  return {Fd(ends[0]), Fd(ends[1])};
}

Fd open_dev_null() {
  Fd fd(open("/dev/null", O_RDWR | O_CLOEXEC));
  if (!fd) fail_with_errno("cannot open /dev/null");
  return fd;
}

void set_nonblocking(int fd) {
  if (fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) != 0) {
    fail_with_errno("cannot make a descriptor non-blocking");
  }
}

int write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd writable{fd, POLLOUT, 0};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

std::optional<size_t> read_available(int fd, char* buffer, size_t capacity) {
  const ssize_t size = TEMP_FAILURE_RETRY(read(fd, buffer, capacity));
  if (size >= 0) return size;
  if (errno == EAGAIN) return std::nullopt;
  return 0;
}

std::optional<std::string> read_file(const std::string& path, size_t limit) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  std::string content;
  char buffer[16384];
  while (content.size() <= limit) {
    const ssize_t size = TEMP_FAILURE_RETRY(read(file.get(), buffer, sizeof buffer));
    if (size < 0) return std::nullopt;
    if (size == 0) return content;
    content.append(buffer, size);
  }
  errno = EFBIG;
  return std::nullopt;
}

std::vector<Fd> occupy_standard_descriptors() {
  std::vector<Fd> placeholders;
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) placeholders.push_back(open_dev_null());
  }
  return placeholders;
}

}  // namespace xrun
