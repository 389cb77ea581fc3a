#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace xrun {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Fd() { reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  void reset(int fd = -1);

 private:
  int fd_ = -1;
};

// Every descriptor made here is close-on-exec.
struct Pipe {
  Fd read_end;
  Fd write_end;
};
Pipe make_pipe();
std::pair<Fd, Fd> make_socket_pair();
Fd open_dev_null();

void set_nonblocking(int fd);

// Waits as long as it takes, even on a non-blocking descriptor. Returns 0 or an errno value.
int write_all(int fd, std::string_view bytes);

// Bytes read from a non-blocking descriptor: 0 at its end or on an error, nothing if none is ready.
std::optional<size_t> read_available(int fd, char* buffer, size_t capacity);

// A file's content. On failure errno says why; it is EFBIG when there are more than `limit` bytes.
std::optional<std::string> read_file(const std::string& path, size_t limit);

// While the result lives, those of descriptors 0 to 2 that were closed cannot be handed to a
// socket, into which the program would then print.
[[nodiscard]] std::vector<Fd> occupy_standard_descriptors();

}  // namespace xrun
