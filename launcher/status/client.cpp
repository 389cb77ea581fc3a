#include "launcher/status/client.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <set>

#include "common/error.hpp"
#include "common/net/socket.hpp"
#include "common/os/resource_limits.hpp"
#include "common/text/text.hpp"
#include "launcher/status/json.hpp"
#include "rendezvous/net/link.hpp"

namespace xrun {
namespace {

// Longer than a launcher waits for a silent host.
constexpr Duration time_for_status = 5s;

struct Launcher {
  std::string socket_name;
  JobSummary job;  // at first, what the name tells
  std::optional<Frame> reply;
  bool is_gone = false;
};

// Anybody can make a socket of any name, so these are only candidates.
std::vector<Launcher> find_launchers() {
  const std::optional<std::string> sockets = read_file("/proc/net/unix", size_t{1} << 30);
  if (!sockets) fail_with_errno("cannot read /proc/net/unix");
  const std::string prefix = "@" + status_socket_prefix();
  std::set<std::string_view> seen;
  std::vector<Launcher> launchers;
  for (const std::string_view line : split(*sockets, '\n')) {
    const std::string_view name = line.substr(line.rfind(' ') + 1);
    if (!name.starts_with(prefix) || !seen.insert(name).second) continue;
    const auto parts = split(name.substr(prefix.size()), '/');
    const std::optional<int> pid = parse_int(parts.front(), 1, INT32_MAX);
    if (parts.size() != 3 || !pid) continue;
    launchers.push_back(
        {std::string(name.substr(1)),
         {.id = std::string(parts[1]), .scheduler_job = std::string(parts[2]), .pid = *pid}});
  }
  return launchers;
}

// Unlike connect_local, it does not wait at a full backlog, which a suspended launcher may have.
Fd connect_now(const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  Fd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!connection) fail_with_errno("cannot make a socket");
  if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + 1 + size) != 0) {
    return {};
  }
  return connection;
}

// Whether it is stopped, and ours.
bool is_suspended(int pid) {
  const std::string status = read_file(fmt::format("/proc/{}/status", pid), 65536).value_or("");
  return status.find("\nState:\tT") != std::string::npos &&
         status.find(fmt::format("\nUid:\t{}\t", getuid())) != std::string::npos;
}

// Leaves out those that have ended or are somebody else's.
void ask(std::vector<Launcher>& launchers, const StatusRequest& request) {
  const Duration timeout = time_for_status + (request.stacks ? StatusQuery::time_for_stacks : 0s);
  const EventLoop loop;
  std::map<const Launcher*, Link> links;
  const auto hang_up = [&](const Launcher& launcher) {
    links.erase(&launcher);
    if (links.empty()) loop.stop();
  };
  for (Launcher& launcher : launchers) {
    launcher.reply.reset();
    JobSummary& job = launcher.job;
    Fd connection = connect_now(launcher.socket_name);
    const bool suspended = is_suspended(job.pid);
    launcher.is_gone = connection ? !peer_is_same_user(connection.get()) : !suspended;
    job.state = suspended ? "suspended" : "unresponsive";
    job.note = suspended ? "the launcher is stopped; fg or SIGCONT lets it go on"
                         : "the launcher has not answered in " + format_duration(timeout);
    if (launcher.is_gone || suspended) continue;
    Link& link = links.try_emplace(&launcher, loop, std::move(connection)).first->second;
    link.receive(
        [&hang_up, &launcher](Frame frame) {
          launcher.reply = std::move(frame);
          hang_up(launcher);
        },
        [&hang_up, &launcher](const std::string&) {
          launcher.is_gone = true;
          hang_up(launcher);
        });
    link.send(encode(request));
  }
  Timer deadline(loop);
  deadline.start(timeout, [&] { loop.stop(); });
  if (!links.empty()) loop.run();
  std::erase_if(launchers, [](const Launcher& launcher) { return launcher.is_gone; });
}

std::vector<JobSummary> summaries_of(std::vector<Launcher>& launchers) {
  ask(launchers, {});
  std::vector<JobSummary> jobs;
  jobs.reserve(launchers.size());
  for (const Launcher& launcher : launchers)
    jobs.push_back(launcher.reply ? decode<JobSummary>(*launcher.reply) : launcher.job);
  std::ranges::stable_sort(jobs, std::greater(), &JobSummary::age);
  return jobs;
}

// A whole id of any kind wins over the beginning of one.
void keep_named(std::vector<Launcher>& launchers, const std::string& name) {
  const auto is_exactly = [&](const Launcher& launcher) {
    const JobSummary& job = launcher.job;
    return name == job.id || name == job.scheduler_job || name == std::to_string(job.pid);
  };
  const bool exact = std::ranges::any_of(launchers, is_exactly);
  std::erase_if(launchers, [&](const Launcher& launcher) {
    return exact ? !is_exactly(launcher) : !launcher.job.id.starts_with(name);
  });
}

std::string as_text(const std::vector<std::string>& lines) { return join(lines, "\n") + "\n"; }

std::string describe_one(std::vector<Launcher>& launchers, const Options& options) {
  const std::optional<std::string>& name = options.status_job;
  if (name) keep_named(launchers, *name);
  if (launchers.size() > 1) {
    const std::vector<JobSummary> jobs = summaries_of(launchers);
    if (jobs.size() > 1) {
      refuse_input("{}; name one of these:\n{}",
                   name ? quote(*name) + " fits several jobs" : "--stacks takes one job",
                   join(job_table(jobs), "\n"));
    }
  }
  ask(launchers, {.ranks = true, .stacks = options.stacks, .json = options.json});
  if (launchers.empty()) {
    refuse_input("you have no job {}on {}; --status works on the host where xrun was started",
                 name ? quote(*name) + " " : "", this_host_name());
  }
  const Launcher& launcher = launchers.front();
  if (launcher.reply) return decode<StatusText>(*launcher.reply).text;
  return options.json ? snapshot_as_json({launcher.job}, nullptr)
                      : as_text(job_heading(launcher.job));
}

}  // namespace

std::string ask_for_status(const Options& options) {
  raise_open_file_limit();
  std::vector<Launcher> launchers = find_launchers();
  if (options.status_job || options.stacks) return describe_one(launchers, options);
  const std::vector<JobSummary> jobs = summaries_of(launchers);
  if (options.json) return jobs_as_json(jobs);
  if (jobs.empty()) return fmt::format("you have no job on {}\n", this_host_name());
  return as_text(job_table(jobs));
}

}  // namespace xrun
