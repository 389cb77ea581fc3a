#include "launcher/membership/host_discovery.hpp"

#include <unistd.h>

#include "common/os/program_output.hpp"
#include "common/text/text.hpp"
#include "launcher/io/launcher_signals.hpp"
#include "launcher/membership/elastic_plan.hpp"
#include "launcher/plan/slots.hpp"
#include "rendezvous/protocol/wait_report.hpp"
#include "scheduler_adapters/hosts/input_limits.hpp"

namespace xrun {
namespace {

std::string name_script(const Options& options) {
  return "--host-discovery-script " + quote(options.membership.discovery_script.value());
}

// Horovod gives it to a shell, so it may have arguments. A file's name needs no quoting, and no
// "./".
std::vector<std::string> command_of_script(const std::string& script) {
  if (access(script.c_str(), F_OK) != 0) return {"/bin/sh", "-c", script};
  return {"/bin/sh", "-c", "exec \"$0\"", script.starts_with('/') ? script : "./" + script};
}

}  // namespace

HostDiscovery::HostDiscovery(const EventLoop& loop, const Options& options,
                             const Environment& environment, Duration delay, Handlers handlers)
    : loop_(loop),
      options_(options),
      environment_(environment),
      handlers_(std::move(handlers)),
      next_run_(loop) {
  next_run_.start(delay, [this] { run(); });
}

HostDiscovery::~HostDiscovery() {
  shared_->is_cancelled = true;
  if (const pid_t script = shared_->script; script != 0) kill(-script, SIGKILL);
}

void HostDiscovery::run() {
  const ProcessSpec spec{.argv = command_of_script(options_.membership.discovery_script.value()),
                         .environment = environment_};
  thread_.run([this, spec, loop = loop_, shared = shared_, name = name_script(options_),
               limit = options_.start_timeout] {
    std::vector<Host> hosts;
    std::optional<Error> failure;
    try {
      const ProgramOutcome outcome =
          run_program(spec, {limit, max_file_mebibytes << 20}, [&](pid_t pid) {
            shared->script = pid;
            if (shared->is_cancelled) kill(-pid, SIGKILL);
          });
      shared->script = 0;
      if (outcome.output_is_cut)
        refuse_input("{} prints more than {} MiB, which is the limit", name, max_file_mebibytes);
      outcome.throw_if_failed(name);
      hosts = parse_host_lines(outcome.output, "the output of " + name);
    } catch (const std::exception& error) {
      failure.emplace(exit_status::bad_input, error.what());
    }
    loop.post([this, shared, hosts = std::move(hosts), failure] {
      if (shared->is_cancelled) return;
      next_run_.start(time_between_runs, [this] { run(); });
      failure ? handlers_.on_failure(*failure)
              : handlers_.on_hosts(with_usable_slots(hosts, options_));
    });
  });
}

Allocation await_first_hosts(const Options& options, const Environment& environment, int ranks) {
  const EventLoop loop;
  Allocation allocation{.source = name_script(options)};
  const auto current_wait = [&] {
    return WaitReport{allocation.source, WaitReport::Until::it_does,
                      "list " + count_of(ranks, "slot"),
                      fmt::format("it lists {}", count_slots(allocation.hosts))};
  };
  bool has_warned = false;
  const auto take_hosts = [&](std::vector<Host> hosts) {
    allocation.hosts = std::move(hosts);
    if (count_slots(allocation.hosts) >= ranks) return loop.stop();
    if (options.dry_run || options.doctor) {
      refuse_input("{} lists only {}, and the job needs {}", allocation.source,
                   count_of(count_slots(allocation.hosts), "slot"), ranks);
    }
    if (!std::exchange(has_warned, true))
      write_all(STDERR_FILENO, as_message(current_wait().as_warning()));
  };
  const LauncherSignals signals(loop, LauncherSignals::before_the_job());
  const HostDiscovery discovery(loop, options, environment, 0s,
                                {take_hosts, [](const Error& error) { throw error; }});
  Timer deadline(loop);
  const NamedLimit limit = options.time_to_wait_for_first_hosts();
  if (limit.time > 0s) {
    deadline.start(limit.time, [&] {
      WaitReport wait = current_wait();
      wait.waited = limit.time;
      wait.setting = limit.setting;
      throw Error(exit_status::deadline, wait.as_failure());
    });
  }
  loop.run();
  return allocation;
}

}  // namespace xrun
