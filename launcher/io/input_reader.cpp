#include "launcher/io/input_reader.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <thread>

#include "common/error.hpp"

namespace xrun {
namespace {

bool in_background_of_terminal() {
  const pid_t foreground = tcgetpgrp(STDIN_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

struct Piece {
  std::string bytes;
  int error = 0;
};

Piece read_piece() {
  std::string bytes(65536, '\0');
  for (;;) {
    const ssize_t size = ::read(STDIN_FILENO, bytes.data(), bytes.size());
    if (size >= 0) return {bytes.substr(0, size)};
    const int error = errno;
    if (error == EAGAIN || error == EINTR) {
      pollfd readable{STDIN_FILENO, POLLIN, 0};
      poll(&readable, 1, -1);
    } else if (error == EIO && in_background_of_terminal()) {
      // This thread blocks SIGTTIN, so `xrun ... &` gets EIO where it would have been stopped.
      std::this_thread::sleep_for(200ms);
    } else {
      return {.error = error};
    }
  }
}

}  // namespace

void InputReader::read(OnText on_bytes) {
  thread_.run([this, on_bytes = std::move(on_bytes)] {
    loop_.post([this, on_bytes, piece = read_piece()]() mutable {
      if (piece.error != 0 && !means_no_more_input(piece.error)) {
        return on_error_(fmt::format("cannot read stdin: {}; give --stdin none if no rank needs it",
                                     errno_text(piece.error)));
      }
      has_read_ = true;
      on_bytes(std::move(piece.bytes));
    });
  });
}

// nohup opens stdin for writing, a terminal may hang up, and so may a caller who sent nothing.
bool InputReader::means_no_more_input(int error) const {
  return error == EBADF || (error == EIO && is_terminal_) || (error == ECONNRESET && !has_read_);
}

}  // namespace xrun
