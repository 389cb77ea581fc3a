#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "common/error.hpp"
#include "common/os/resource_limits.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/command_line.hpp"
#include "launcher/doctor/doctor.hpp"
#include "launcher/io/answer.hpp"
#include "launcher/job/job.hpp"
#include "launcher/join/member.hpp"
#include "launcher/membership/elastic_plan.hpp"
#include "launcher/plan/container_remarks.hpp"
#include "launcher/plan/dry_run.hpp"
#include "launcher/plan/extra_launchers.hpp"
#include "launcher/plan/torchrun_plan.hpp"
#include "launcher/report/page.hpp"
#include "launcher/status/client/client.hpp"
#include "launcher/status/client/relay.hpp"
#include "launcher/status/json.hpp"
#include "launcher/status/report_file.hpp"
#include "launcher/survey/survey.hpp"

using namespace xrun;

namespace {

int print(const std::string& text) {
  print_answer(text);
  return 0;
}

void say(std::string_view text) {
  write_all(STDERR_FILENO, fmt::format("xrun: {}\n", harmless(text, "\n\t")));
}

// A shell leaves a loop or script only if the command died of Ctrl-C; it reports 130 either way.
void pass_ctrl_c_to_shell() {
  const Fd terminal(open("/dev/tty", O_RDONLY | O_CLOEXEC));
  if (!terminal || tcgetpgrp(terminal.get()) != getpgrp() || getsid(0) == getpid()) return;
  signal(SIGINT, SIG_DFL);
  raise(SIGINT);
}

void end_if_extra_launcher(const Environment& environment) {
  const ExtraLaunchers extra = check_for_extra_launchers(environment);
  if (extra.explanation && extra.must_end) refuse_input("{}", *extra.explanation);
  if (extra.explanation) say(*extra.explanation);
  if (!extra.must_end) return;
  // Under --kill-on-bad-exit, the first task to end would silence the one that explains.
  sleep(1);
  _exit(exit_status::bad_input);
}

// The process must end without destroying these, to which background threads may still refer.
struct Run {
  std::optional<Plan> plan;
  std::optional<MeetingOutcome> meeting;
  std::optional<Job> job;
  std::optional<Member> member;
  Fd driver;

  int ending_signal() const {
    return job ? job->ending_signal() : member ? member->ending_signal() : 0;
  }
};

// For a job that has an xrun on each node.
int join_others(const Options& options, const Environment& environment, Run& run) {
  auto& role = run.meeting.emplace(meet(options, *run.plan, environment)).role;
  if (const auto* none = std::get_if<NoJob>(&role)) return none->status;
  if (auto* admission = std::get_if<AsMember>(&role)) {
    return run.member.emplace(options, *run.plan, environment, std::move(*admission)).run();
  }
  auto& [requests, members, reception] = std::get<AsLauncher>(role);
  try {
    const Plan& plan = *run.plan = plan_for_members(*run.plan, options, requests);
    if (options.show_plan) say(trim(plan_as_text(plan)));
    Job& job = run.job.emplace(options, plan, environment, members.get());
    if (reception) {
      reception->take_latecomers(std::bind_front(&Job::say, &job),
                                 std::bind_front(&Job::take_latecomer, &job));
      // A member that goes on to its script's next job must not be taken for a latecomer.
      job.on_closing([&open = reception] { open.reset(); });
    }
    const int status = job.run();
    members->dismiss({.status = status});  // in case the job gave up on an orderly end
    return status;
  } catch (const std::exception& error) {
    members->dismiss({status_of(error), error.what()});
    throw;
  }
}

int carry_out(Invocation& invocation, const Environment& environment, Run& run) {
  const Options& options = invocation.options;
  // Before the plan, whose errors every task would repeat; but a job that names only its own node
  // is meant to run in each task.
  const bool names_hosts = options.host_list || options.hostfile || options.torchrun.stays_here ||
                           options.membership.discovery_script;
  const bool joins = options.torchrun.join && !options.doctor;
  if (joins && run.driver)
    refuse_input("xrun.run starts the whole job, and cannot join xruns on other nodes");
  if (!names_hosts && !options.dry_run) end_if_extra_launcher(environment);
  for (const std::string& remark : options.remarks) say(remark);
  // A survey would end at the first bad host, and the doctor must find them all.
  const UnitSurvey survey =
      options.dry_run || options.doctor ? nullptr : survey_by_job(options, environment);
  Plan& plan = run.plan.emplace(joins ? plan_own_node(options, environment)
                                      : make_elastic_plan(options, environment, survey));
  invocation.finish(plan);
  for (const std::string& remark : plan.remarks) say(remark);
  if (joins && !options.dry_run) return join_others(options, environment, run);
  if (joins) plan = foresee_members(plan, options);
  if (options.dry_run) {
    for (const CleaningWarning& warning : remark_on_containers(plan)) say(warning.with_remedy());
    return print(options.json ? plan_as_json(plan) : plan_as_text(plan));
  }
  if (names_hosts && !plan.is_all_here()) {
    end_if_extra_launcher(environment);
  }
  if (options.show_plan) say(trim(plan_as_text(plan)));
  if (options.doctor) {
    const DoctorReport report = run_doctor(options, plan_at_capacity(plan, options), environment);
    print(report.text);
    return report.job_can_run ? 0 : 1;
  }
  Job& job = run.job.emplace(options, plan, environment);
  if (run.driver) job.serve_driver(std::move(run.driver));
  return job.run();
}

// A reader who never reads must not keep xrun alive, though the loop that served signals is over.
void let_signals_end_the_wait(int status, bool in_a_hurry) {
  static volatile sig_atomic_t status_to_give;
  status_to_give = status != 0 ? status : exit_status::own_failure;
  const auto leave = [](int) { _exit(status_to_give); };
  for (const int number : {SIGTERM, SIGALRM}) signal(number, leave);
  for (const int number : {SIGINT, SIGQUIT}) {
    if (!is_ignored(number)) signal(number, leave);
  }
  if (in_a_hurry) alarm(3);
}

bool failed_to_start(int status, const Timeline& timeline) {
  using namespace exit_status;
  if (status != bad_input && status != deadline && status != own_failure) return false;
  if (timeline.attempts.empty()) return true;
  const AttemptRecord& first = timeline.attempts.front();
  return first.count(&RankRecord::started) < std::ssize(first.ranks);
}

std::optional<ReportFile> open_report(std::string_view flag, const std::optional<std::string>& name,
                                      const Options& options) {
  if (!name || options.dry_run || options.doctor) return std::nullopt;
  return ReportFile(flag, *name, options.is_rerun);
}

// Gives xrun's exit status.
int write_report(const ReportFile& file, std::string_view text, int status, const Run& run) {
  if (file.is_stream()) let_signals_end_the_wait(status, run.job && run.job->was_hurried());
  try {
    file.write(text);
  } catch (const Error& error) {
    say(error.what());
    if (status == 0) return error.status();
  }
  return status;
}

[[noreturn]] void run_to_end(Invocation& invocation, const Environment& environment,
                             DriverEnds& driver) {
  invocation.options.is_rerun = is_rerun(environment);
  const Options& options = invocation.options;
  const auto report = open_report("--report", options.report, options);
  const auto page = open_report("--report-html", options.html_report, options);
  if (report && page && page->would_replace(*report))
    refuse_input("--report and --report-html name the same file, {}", quote(*options.report));
  Run run;
  run.driver = std::move(driver.link);
  Timeline timeline;
  int status = 0;
  std::optional<std::string> failure;
  try {
    status = carry_out(invocation, environment, run);
  } catch (const std::exception& error) {
    status = status_of(error);
    say(failure.emplace(invocation.explain(error.what())));
  }
  const bool may_explain = !failure && status != 0 && !invocation.variables_in_effect.empty();
  if (run.job && (report || page || may_explain || driver.report))
    timeline = run.job->take_timeline();
  if (run.job && may_explain && failed_to_start(status, timeline))
    say("  " + invocation.variables_in_effect);
  if (run.job) status = run.job->time_limit().settle(status, say);
  const bool is_launcher = !run.meeting || std::holds_alternative<AsLauncher>(run.meeting->role);
  timeline.outcome.status = status;
  if (failure) timeline.outcome.reason = *failure;
  if (driver.report) write_all(driver.report.get(), report_as_json(timeline, options));
  if (report && is_launcher)
    status = write_report(*report, report_as_json(timeline, options), status, run);
  if (page && is_launcher) {
    const History history = run.job ? run.job->take_history() : History();
    const bool is_requeued = run.job && run.job->time_limit().requeues();
    const std::string text = report_as_html(timeline, history, options, is_requeued);
    status = write_report(*page, text, status, run);
  }
  if (run.job) status = run.job->time_limit().requeue(status, say);
  if (run.ending_signal() == SIGINT) pass_ctrl_c_to_shell();
  _exit(status);  // background threads may be stuck in system calls
}

int run(const std::vector<std::string>& arguments, DriverEnds& driver) {
  const std::vector<Fd> placeholders = occupy_standard_descriptors();
  if (arguments.size() == 1 && arguments.front() == relay_flag) {
    run_relay();
    return 0;
  }
  const Environment environment = current_environment();
  Invocation invocation = parse_invocation(arguments, environment);
  const Options& options = invocation.options;
  if (options.answer) {
    for (const std::string& remark : options.remarks) say(remark);
    return print(*options.answer);
  }
  if (options.status) return show_status(options, environment);
  run_to_end(invocation, environment, driver);
}

}  // namespace

int main(int argc, char** argv) {
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  DriverEnds driver;
  try {
    driver = adopt_driver();
    guard_against_low_limits("xrun");
    return run({argv + 1, argv + argc}, driver);
  } catch (const std::exception& error) {
    say(error.what());
    if (driver.report) {
      const Timeline refusal{.outcome = {status_of(error), error.what()}};
      write_all(driver.report.get(), report_as_json(refusal, {}));
    }
    _exit(status_of(error));
  }
}
