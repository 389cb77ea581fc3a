#include "agent/health_check.hpp"

#include "agent/binding/gpus.hpp"
#include "agent/node_command.hpp"
#include "agent/rank_environment.hpp"
#include "common/error.hpp"
#include "common/os/program_output.hpp"

namespace xrun {
namespace {

// The command's own deadline comes first, since it has the command's last words.
constexpr Duration time_for_commands_deadline = 2s;

ProcessSpec describe_check(const HealthQuery& query, const Ticket& ticket, Environment agent) {
  const Launch& launch = query.launch;
  Environment variables = with_forwarded(std::move(agent), launch.forwarded);
  for (const auto& [name, value] : launch.forced) variables[name] = value;
  variables["PWD"] = launch.directory;
  variables["XRUN_JOB_ID"] = ticket.job_id;
  variables["XRUN_ATTEMPT"] = std::to_string(launch.attempt);
  return {.argv = {"/bin/sh", "-c", query.command},
          .environment = std::move(variables),
          .directory = launch.directory};
}

}  // namespace

HealthCheck::HealthCheck(const EventLoop& loop, const Ticket& ticket,
                         const Environment& environment, OnReport on_report)
    : loop_(loop),
      ticket_(ticket),
      environment_(environment),
      on_report_(std::move(on_report)),
      deadline_(loop) {}

void HealthCheck::answer(HealthQuery query, const Assignment& node) {
  if (std::exchange(attempt_, query.launch.attempt) == query.launch.attempt) {
    if (report_) on_report_(*report_);
    return;
  }
  report_.reset();
  if (node.command) adopt_command(*node.command, query.launch);
  HealthReport report{node.agent, query.launch.attempt};
  const Duration limit = query.launch.start_timeout;
  if (limit > 0s) {
    deadline_.start(limit + time_for_commands_deadline, [=, this] {
      finish({report.agent, report.attempt,
              fmt::format("its health was not known after {} (--start-timeout); a GPU's driver or "
                          "a file server may be stuck",
                          format_duration(limit))});
    });
  }
  std::optional<ProcessSpec> command;
  if (!query.command.empty()) command = describe_check(query, ticket_, environment_);
  thread_.run([=, this, loop = loop_, gpus = node.gpus, checks = ticket_.check_gpus]() mutable {
    try {
      std::vector<Diagnostic> left_to_the_attempt;
      if (checks) check_gpus(gpus, report.attempt, left_to_the_attempt);
      if (command) run_program(*command, {.time = limit}).throw_if_failed("--health-check");
    } catch (const std::exception& error) {
      report.fault = error.what();
      report.cause = diagnostic_of(error).cause;
    }
    loop.post([this, report] { finish(report); });
  });
}

void HealthCheck::finish(const HealthReport& report) {
  if (report_ || report.attempt != attempt_) return;
  deadline_.cancel();
  on_report_(report_.emplace(report));
}

}  // namespace xrun
