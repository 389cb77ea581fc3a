#pragma once

#include <fmt/core.h>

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

// A message fit for the user, and the exit status that goes with it.
class Error : public std::runtime_error {
 public:
  Error(int status, const std::string& message) : std::runtime_error(message), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

template <typename... Args>
[[noreturn]] void refuse_input(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(exit_status::bad_input, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(exit_status::own_failure, fmt::format(format, std::forward<Args>(args)...));
}

// An Error's own status; any other exception is xrun's failure.
int status_of(const std::exception& error);

std::string errno_text(int code);

// Throws "<action>: <errno's text>".
[[noreturn]] void fail_with_errno(std::string_view action);

// Of a "process" or a "thread". It names the limits, at which errno's text only hints.
[[noreturn]] void fail_to_start(std::string_view what, int code);

}  // namespace xrun
