#include "launcher/io/input_reader.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <thread>

#include "common/error.hpp"
#include "common/os/terminal.hpp"

namespace xrun {
namespace {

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
    } else if (error == EIO && is_in_background_of(STDIN_FILENO)) {
      // This thread blocks SIGTTIN, so `xrun ... &` gets EIO where it would have been stopped.
      std::this_thread::sleep_for(200ms);
    } else {
      return {.error = error};
    }
  }
}

}  // namespace

void InputReader::read(OnText on_bytes) {
  on_bytes_ = std::move(on_bytes);
  proceed();
}

void InputReader::divert(OnText on_keys) {
  on_keys_ = std::move(on_keys);
  proceed();
}

void InputReader::end_diversion(std::string unused) {
  on_keys_ = {};
  if (!unused.empty()) pieces_.push_back(std::move(unused));
  proceed();
}

void InputReader::proceed() {
  if (on_bytes_ && !pieces_.empty()) {
    std::string bytes = std::move(pieces_.front());
    pieces_.pop_front();
    std::exchange(on_bytes_, {})(std::move(bytes));
  }
  if ((!on_bytes_ && !on_keys_) || std::exchange(is_reading_, true)) return;
  thread_.run([this] {
    loop_.post([this, piece = read_piece()]() mutable {
      if (piece.error != 0 && !means_no_more_input(piece.error)) {
        return on_error_(fmt::format("cannot read stdin: {}; give --stdin none if no rank needs it",
                                     errno_text(piece.error)));
      }
      take(std::move(piece.bytes));
    });
  });
}

void InputReader::take(std::string bytes) {
  has_read_ = true;
  const OnText on_keys = on_keys_;
  if (on_keys) on_keys(bytes);
  if (!on_keys || bytes.empty()) pieces_.push_back(std::move(bytes));  // the end is for both
  is_reading_ = false;
  proceed();
}

// nohup opens stdin for writing, a terminal may hang up, and so may a caller who sent nothing.
bool InputReader::means_no_more_input(int error) const {
  return error == EBADF || (error == EIO && is_terminal_) || (error == ECONNRESET && !has_read_);
}

}  // namespace xrun
