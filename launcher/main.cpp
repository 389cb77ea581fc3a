#include <unistd.h>

#include "common/error.hpp"
#include "launcher/dry_run.hpp"
#include "launcher/job.hpp"

using namespace xrun;

namespace {

int print(const std::string& text) {
  const int error = write_all(STDOUT_FILENO, text);
  if (error != 0 && error != EPIPE) fail("cannot write to stdout: {}", errno_text(error));
  return 0;
}

int run(const std::vector<std::string>& arguments) {
  occupy_standard_descriptors();
  const Environment environment = current_environment();
  const Options options = parse_options(arguments);
  if (options.answer) return print(*options.answer);
  const Plan plan = make_plan(options, environment);
  if (options.dry_run) return print(options.json ? plan_as_json(plan) : plan_as_text(plan));
  Job job(options, plan, environment);
  _exit(job.run());  // background threads may be stuck in system calls
}

}  // namespace

int main(int argc, char** argv) {
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  try {
    return run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, fmt::format("xrun: {}\n", error.what()));
    _exit(status_of(error));
  }
}
