#include "launcher/input_reader.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <thread>

namespace xrun {
namespace {

bool in_background_of_terminal() {
  const pid_t foreground = tcgetpgrp(STDIN_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

std::string read_piece() {
  std::string bytes(65536, '\0');
  for (;;) {
    const ssize_t size = ::read(STDIN_FILENO, bytes.data(), bytes.size());
    if (size >= 0) return bytes.substr(0, size);
    if (errno == EAGAIN || errno == EINTR) {
      pollfd readable{STDIN_FILENO, POLLIN, 0};
      poll(&readable, 1, -1);
    } else if (errno == EIO && in_background_of_terminal()) {
      // This thread blocks SIGTTIN, so `xrun ... &` gets EIO where it would have been stopped.
      std::this_thread::sleep_for(200ms);
    } else {
      return {};
    }
  }
}

}  // namespace

void InputReader::read(std::function<void(std::string)> on_bytes) {
  thread_.run([loop = loop_, on_bytes = std::move(on_bytes)] {
    loop.post(std::bind_front(on_bytes, read_piece()));
  });
}

}  // namespace xrun
