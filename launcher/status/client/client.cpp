#include "launcher/status/client/client.hpp"

#include "common/net/interfaces.hpp"
#include "common/os/resource_limits.hpp"
#include "common/text/text.hpp"
#include "launcher/io/answer.hpp"
#include "launcher/status/client/follow.hpp"
#include "launcher/status/json.hpp"

namespace xrun {
namespace {

std::string as_text(const std::vector<std::string>& lines) { return join(lines, "\n") + "\n"; }

std::string list_jobs(bool json) {
  const std::vector<JobSummary> jobs = summaries_of(find_launchers());
  if (json) return jobs_as_json(jobs);
  if (jobs.empty()) return fmt::format("you have no job on {}\n", this_host_name());
  return as_text(job_table(jobs));
}

// Nothing if the launcher does not answer in time.
std::optional<std::string> ask_for_ranks(const EventLoop& loop, const JobSearch::Found& found,
                                         const Options& options, Duration timeout) {
  std::optional<std::string> text;
  std::optional<std::string> loss;
  const auto finish = [&] {
    found.launchers.hang_up();
    loop.stop();
  };
  found.launchers.connect(
      found.job,
      [&](const Frame& frame) {
        text = decode<StatusText>(frame).text;
        finish();
      },
      [&](const std::string& why) {
        loss = why;
        finish();
      });
  found.launchers.send(encode(StatusRequest{true, options.stacks, options.json}));
  Timer deadline(loop);
  deadline.start(timeout, finish);
  loop.run();
  if (loss == "") refuse_input("job {} on {} has just ended", found.job.id, found.launchers.host);
  if (loss) fail("lost the connection to {}: {}", found.launchers.host, *loss);
  return text;
}

std::string describe_job(const EventLoop& loop, const JobSearch::Found& found,
                         const Options& options) {
  JobSummary job = found.job;
  if (job.has_answered()) {
    const Duration timeout = time_for_status + (options.stacks ? StatusQuery::time_for_stacks : 0s);
    if (const auto text = ask_for_ranks(loop, found, options, timeout))
      return harmless(*text, "\n");
    job.mark_unresponsive(timeout);
  }
  return options.json ? snapshot_as_json({job}, nullptr) : as_text(job_heading(job));
}

}  // namespace

int show_status(const Options& options, const Environment& environment) {
  raise_open_file_limit();
  if (!options.status_job && !options.stacks && !options.follow) {
    print_answer(list_jobs(options.json));
    return 0;
  }
  const EventLoop loop;
  JobSearch search(loop, options, environment);
  const JobSearch::Found found = search.find();
  if (options.follow) return follow_job(loop, search, found, options.json);
  print_answer(describe_job(loop, found, options));
  return 0;
}

}  // namespace xrun
