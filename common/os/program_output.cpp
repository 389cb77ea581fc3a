#include "common/os/program_output.hpp"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/error.hpp"
#include "common/os/fd.hpp"
#include "common/os/process.hpp"

namespace xrun {
namespace {

struct Capture {
  pid_t pid = 0;  // 0 if it could not be started
  std::string output;
};

Capture capture(std::vector<std::string> argv, Environment environment, Duration limit) {
  Pipe pipe = make_pipe();
  const Fd null = open_dev_null();
  pid_t pid = 0;
  try {
    pid = spawn({.argv = std::move(argv),
                 .environment = std::move(environment),
                 .input = null.get(),
                 .output = pipe.write_end.get(),
                 .errors = null.get(),
                 .new_session = true,
                 .parent_death_signal = SIGKILL});
  } catch (const Error&) {
    return {};
  }
  pipe.write_end.reset();

  std::string output;
  for (const auto deadline = Clock::now() + limit;;) {
    const Duration left = time_until(deadline);
    if (left <= 0ms) {
      kill(-pid, SIGKILL);
      break;
    }
    pollfd readable{pipe.read_end.get(), POLLIN, 0};
    if (poll(&readable, 1, static_cast<int>(left.count())) <= 0) continue;
    char buffer[16384];
    const size_t size = read_available(readable.fd, buffer, sizeof buffer).value_or(0);
    if (size == 0) break;
    output.append(buffer, size);
  }
  return {pid, std::move(output)};
}

}  // namespace

std::optional<std::string> capture_output(std::vector<std::string> argv, Environment environment,
                                          Duration limit) {
  auto [pid, output] = capture(std::move(argv), std::move(environment), limit);
  int status = 0;
  if (pid == 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) != pid || status != 0)
    return std::nullopt;
  return std::move(output);
}

std::string output_until_end(std::vector<std::string> argv, Environment environment,
                             Duration limit) {
  return capture(std::move(argv), std::move(environment), limit).output;
}

}  // namespace xrun
