#include "rendezvous/protocol/ticket.hpp"

#include <poll.h>
#include <unistd.h>

#include "common/error.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

// The first line is text, so that any version can tell which other one wrote it.
constexpr std::string_view first_word = "xrun ";
constexpr size_t longest_first_line = 200;
constexpr Duration timeout = 5min;

std::string version_line() {
  return fmt::format("{}{} protocol {}", first_word, XRUN_VERSION, protocol_version);
}

std::string read_some(int fd) {
  pollfd readable{fd, POLLIN, 0};
  char buffer[16384];
  size_t size = 0;
  if (TEMP_FAILURE_RETRY(poll(&readable, 1, timeout.count())) > 0) {
    size = read_available(fd, buffer, sizeof buffer).value_or(0);
  }
  if (size == 0) fail("got no ticket on stdin; does a shell start-up file read from stdin?");
  return {buffer, size};
}

}  // namespace

std::string write_ticket(const Ticket& ticket) {
  std::string bytes = version_line() + "\n";
  append_frame(encode(ticket), bytes);
  return bytes;
}

Ticket read_ticket(int fd) {
  std::string bytes;
  while (bytes.find('\n') == std::string::npos && bytes.size() < longest_first_line) {
    bytes += read_some(fd);
  }
  const std::string line = bytes.substr(0, bytes.find('\n'));
  if (!line.starts_with(first_word) || line.size() >= longest_first_line) {
    fail("stdin does not hold a ticket; does a shell start-up file read from stdin?");
  }
  if (line != version_line()) {
    fail("version mismatch: the launcher is {} but this agent is {}", quote(line),
         quote(version_line()));
  }
  FrameDecoder decoder;
  decoder.feed(bytes.substr(line.size() + 1));
  for (;; decoder.feed(read_some(fd))) {
    if (const std::optional<Frame> frame = decoder.next()) return decode<Ticket>(*frame);
  }
}

}  // namespace xrun
