#include "rendezvous/protocol/ticket.hpp"

#include <poll.h>
#include <unistd.h>

#include <functional>
#include <utility>

#include "common/error.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

// The first line is text, so that any version can tell which other one wrote it.
constexpr std::string_view first_word = "xrun ";
constexpr size_t longest_first_line = 200;

std::string read_some(int fd, Duration timeout) {
  pollfd readable{fd, POLLIN, 0};
  char buffer[16384];
  size_t size = 0;
  if (TEMP_FAILURE_RETRY(poll(&readable, 1, timeout.count())) > 0) {
    size = read_available(fd, buffer, sizeof buffer).value_or(0);
  }
  return {buffer, size};
}

// `more` gives no bytes at the end.
std::optional<Ticket> take_ticket(const std::function<std::string()>& more) {
  std::string bytes;
  while (bytes.find('\n') == std::string::npos && bytes.size() < longest_first_line) {
    const std::string piece = more();
    if (piece.empty()) return std::nullopt;
    bytes += piece;
  }
  const std::string line = bytes.substr(0, bytes.find('\n'));
  if (!line.starts_with(first_word) || line.size() >= longest_first_line) return std::nullopt;
  if (line != version_line()) {
    fail("version mismatch: the launcher is {} but this agent is {}", quote(line),
         quote(version_line()));
  }
  FrameDecoder decoder;
  bytes.erase(0, line.size() + 1);
  do {
    decoder.feed(bytes);
    if (const std::optional<Frame> frame = decoder.next()) return decode<Ticket>(*frame);
  } while (!(bytes = more()).empty());
  return std::nullopt;
}

}  // namespace

std::string version_line() {
  return fmt::format("{}{} protocol {}", first_word, XRUN_VERSION, protocol_version);
}

std::string write_ticket(const Ticket& ticket) {
  std::string bytes = version_line() + "\n";
  append_frame(encode(ticket), bytes);
  return bytes;
}

Ticket read_ticket(int fd) {
  if (auto ticket = take_ticket([&] { return read_some(fd, 5min); })) return std::move(*ticket);
  fail(
      "got no ticket on stdin; does a shell start-up file read from stdin, or a wrapper not pass "
      "it on?");
}

bool may_begin_ticket(std::string_view bytes) {
  return bytes.starts_with(first_word.substr(0, bytes.size()));
}

Ticket parse_ticket(std::string_view bytes) {
  std::optional<Ticket> ticket = take_ticket([&] { return std::string(std::exchange(bytes, {})); });
  if (!ticket) throw ProtocolError("a ticket is cut short");
  return std::move(*ticket);
}

}  // namespace xrun
