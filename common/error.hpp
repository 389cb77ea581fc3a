#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace xrun {

namespace exit_status {
inline constexpr int bad_input = 2;
inline constexpr int deadline = 124;
inline constexpr int own_failure = 125;
inline constexpr int cannot_execute = 126;
inline constexpr int not_found = 127;
inline constexpr int signal_base = 128;
}  // namespace exit_status

// What a message is about, where some code acts on that. Mostly it is --doctor, to choose a remedy.
enum class Cause : uint8_t {
  other,
  still_waiting,  // a warning about progress, and no fault so far
  rank_ended,     // xrun knows only how, not why
  cannot_run,
  wrong_program,  // not the xrun-agent or xrun-examine that belongs to this xrun
  no_directory,
  no_interface,
  no_free_port,
  unreachable,  // between the launcher and a host, or two hosts
  unknown_host,
  host_down,
  host_key,
  login_refused,
  gpus_shared,
  gpus_unused,
  gpus_unnamed,
  gpus_per_rank,
  gpus_hidden,
  gpu_fault,
  staged_route,
  nccl,
  cuda,
  fell_back_on_ssh,  // from a scheduler's own command
};

// A message for the user, and its cause. A bare text converts to one.
struct Diagnostic {
  Diagnostic(std::string words = "", Cause about = Cause::other)
      : text(std::move(words)), cause(about) {}
  Diagnostic(const char* words) : text(words) {}

  std::string text;
  Cause cause = Cause::other;
};

// A message fit for the user, and the exit status that goes with it.
class Error : public std::runtime_error {
 public:
  Error(int status, const std::string& message, Cause cause = Cause::other)
      : std::runtime_error(message), status_(status), cause_(cause) {}
  int status() const { return status_; }
  Cause cause() const { return cause_; }

 private:
  int status_;
  Cause cause_;
};

template <typename... Args>
[[noreturn]] void refuse_input(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(exit_status::bad_input, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(exit_status::own_failure, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void fail(Cause cause, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(exit_status::own_failure, fmt::format(format, std::forward<Args>(args)...), cause);
}

// An Error's own status; any other exception is xrun's failure.
int status_of(const std::exception& error);
Diagnostic diagnostic_of(const std::exception& error);

std::string errno_text(int code);

// Throws "<action>: <errno's text>".
[[noreturn]] void fail_with_errno(std::string_view action);

// Of a "process" or a "thread". It names the limits, at which errno's text only hints.
[[noreturn]] void fail_to_start(std::string_view what, int code);

}  // namespace xrun
