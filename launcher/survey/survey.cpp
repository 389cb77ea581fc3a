#include "launcher/survey/survey.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/os/fd.hpp"
#include "common/os/process.hpp"
#include "common/text/text.hpp"
#include "launcher/job/job.hpp"

namespace xrun {
namespace {

// Its agents start just as the user's will, so they get the same CPUs.
Options survey_options(const Options& job, const std::vector<Host>& hosts, CpuUnit unit) {
  Options survey = job;
  const std::string script = fmt::format("echo $XRUN_RANK ${}", unit_count_variable);
  survey.programs = {{.argv = {"/bin/sh", "-c", script}}};
  survey.hosts = Allocation{hosts, "the survey"};
  survey.torchrun = {};
  survey.placement = {.per_node = 1};
  survey.cpus = {.binding = CpuBinding::none, .unit_to_count = unit};
  survey.gpu_binding = GpuBinding::none;
  survey.exports = {"XRUN_OPT_HOOKS=0", "XRUN_OPT_FRAMEWORKS=0", "XRUN_OPT_MPI=0"};
  survey.forwards_environment = false;
  survey.input_rank.reset();
  survey.shown_ranks.reset();
  survey.fold_output = false;
  survey.output_directory.reset();
  survey.report = survey.html_report = std::nullopt;
  survey.tag_output = survey.timestamp_output = survey.merge_stderr = survey.verbose = false;
  survey.tf_config = false;
  survey.preload.clear();
  survey.forbid_restarts();
  return survey;
}

// A Job's threads outlive it, so it needs a process of its own.
[[noreturn]] void run_survey(const Options& options, const Environment& environment, int answers) {
  try {
    dup2(open_dev_null().get(), STDIN_FILENO);
    dup2(answers, STDOUT_FILENO);
    const Plan plan = make_plan(options, environment);
    Job job(options, plan, environment);
    _exit(job.run());
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, as_message(error.what()));
    _exit(status_of(error));
  }
}

std::string output_of_survey(const Options& options, const Environment& environment) {
  Pipe answers = make_pipe();
  const pid_t parent = getpid();
  signal(SIGCHLD, SIG_DFL);  // if it is ignored, the child's status is lost
  const pid_t child = fork();
  if (child < 0) fail_to_start("process", errno);
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent) _exit(exit_status::own_failure);
    answers.read_end.reset();
    run_survey(options, environment, answers.write_end.get());
  }
  answers.write_end.reset();
  std::string text;
  char buffer[4096];
  for (std::optional<size_t> size;
       (size = read_available(answers.read_end.get(), buffer, sizeof buffer)) != 0;) {
    text.append(buffer, size.value_or(0));
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status == 0) return text;
  throw Error(WIFEXITED(status) ? WEXITSTATUS(status) : exit_status::own_failure,
              "no rank was started, since the layout depends on the hosts' CPUs and not all hosts "
              "told theirs");
}

}  // namespace

UnitSurvey survey_by_job(const Options& options, const Environment& environment) {
  return [&options, &environment](const std::vector<Host>& hosts, CpuUnit unit) {
    const std::string text = output_of_survey(survey_options(options, hosts, unit), environment);
    std::vector<int> units(hosts.size());
    for (const std::string_view line : split(text, '\n')) {
      const std::vector<std::string_view> words = split_words(line);
      if (words.size() != 2) continue;
      const std::optional<int> host = parse_int(words[0], 0, static_cast<int>(hosts.size()) - 1);
      if (host) units[*host] = parse_int(words[1], 1, max_ranks).value_or(0);
    }
    if (const auto silent = std::ranges::find(units, 0); silent != units.end()) {
      fail("{} did not tell of its CPUs", hosts[silent - units.begin()].name);
    }
    return units;
  };
}

}  // namespace xrun
