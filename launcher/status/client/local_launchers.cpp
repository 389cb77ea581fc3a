#include "launcher/status/client/local_launchers.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <set>

#include "common/error.hpp"
#include "common/net/interfaces.hpp"
#include "common/net/socket.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

// Unlike connect_local, it does not wait at a full backlog, which a suspended launcher may have.
Fd connect_now(const JobSummary& job) {
  const std::string name = status_socket_name(job.pid, job.id, job.scheduler_job);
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

// The socket's name alone does not tell an SGE array's tasks apart, and has no id for a job without
// a list of hosts. But the pid in it may be a container's, whose variables are then not found.
bool is_started_in(const JobSummary& job, const std::string& id, const Environment& variables) {
  const std::string environment =
      read_file(fmt::format("/proc/{}/environ", job.pid), 16 << 20).value_or("");
  size_t equal = 0;
  for (const std::string_view entry : split(environment, '\0')) {
    const auto wanted = variables.find(entry.substr(0, entry.find('=')));
    if (wanted == variables.end()) continue;
    if (entry != wanted->first + "=" + wanted->second) return false;
    ++equal;
  }
  return equal == variables.size() || (job.scheduler_job == id && environment.empty());
}

}  // namespace

std::vector<JobSummary> find_launchers() {
  const std::optional<std::string> sockets = read_file("/proc/net/unix", size_t{1} << 30);
  if (!sockets) fail_with_errno("cannot read /proc/net/unix");
  const std::string prefix = "@" + status_socket_prefix();
  std::set<std::string_view> seen;
  std::vector<JobSummary> jobs;
  for (const std::string_view line : split(*sockets, '\n')) {
    const std::string_view name = line.substr(line.rfind(' ') + 1);
    if (!name.starts_with(prefix) || !seen.insert(name).second) continue;
    const auto parts = split(name.substr(prefix.size()), '/');
    const std::optional<int> pid = parse_int(parts.front(), 1, INT32_MAX);
    if (parts.size() != 3 || !pid || parts.front() != std::to_string(*pid)) continue;
    jobs.push_back(
        {.id = std::string(parts[1]), .scheduler_job = std::string(parts[2]), .pid = *pid});
  }
  return jobs;
}

std::vector<JobSummary> find_launchers_in(const std::string& id, const Environment& variables) {
  std::vector<JobSummary> jobs = find_launchers();
  std::erase_if(jobs, [&](const JobSummary& job) { return !is_started_in(job, id, variables); });
  return jobs;
}

std::vector<JobSummary> summaries_of(std::vector<JobSummary> candidates) {
  const EventLoop loop;
  std::map<const JobSummary*, Link> links;
  const auto hang_up = [&](const JobSummary& job) {
    links.erase(&job);
    if (links.empty()) loop.stop();
  };
  // One with no state is gone.
  for (JobSummary& job : candidates) {
    Fd connection = connect_now(job);
    const bool suspended = is_suspended(job.pid);
    if (connection ? !peer_is_same_user(connection.get()) : !suspended) continue;
    if (suspended) {
      job.state = "suspended";
      job.note = "the launcher is stopped; fg or SIGCONT lets it go on";
      continue;
    }
    job.mark_unresponsive(time_for_status);
    Link& link = links.try_emplace(&job, loop, std::move(connection)).first->second;
    link.receive(
        [&hang_up, &job](const Frame& frame) {
          job = decode<JobSummary>(frame);
          hang_up(job);
        },
        [&hang_up, &job](const std::string&) {
          job.state.clear();
          hang_up(job);
        });
    link.send(encode(StatusRequest{}));
  }
  Timer deadline(loop);
  deadline.start(time_for_status, [&] { loop.stop(); });
  if (!links.empty()) loop.run();
  std::erase_if(candidates, [](const JobSummary& job) { return job.state.empty(); });
  std::ranges::stable_sort(candidates, std::greater(), &JobSummary::age);
  return candidates;
}

Fd connect_to_launcher(const JobSummary& job) {
  Fd connection = connect_now(job);
  return connection && peer_is_same_user(connection.get()) ? std::move(connection) : Fd();
}

LocalLaunchers::LocalLaunchers(const EventLoop& loop, std::vector<JobSummary> candidates)
    : loop_(loop), refusal_(loop) {
  host = this_host_name();
  jobs = summaries_of(std::move(candidates));
}

void LocalLaunchers::connect(const JobSummary& job, Link::OnFrame on_frame,
                             Link::OnClose on_close) {
  Fd connection = connect_to_launcher(job);
  if (!connection) return refusal_.start(0ms, [on_close] { on_close(""); });
  link_.emplace(loop_, std::move(connection))
      .receive(std::move(on_frame), [on_close](const std::string&) { on_close(""); });
}

void LocalLaunchers::send(const Frame& frame) {
  if (link_) link_->send(frame);
}

void LocalLaunchers::hang_up() {
  link_.reset();
  refusal_.cancel();
}

}  // namespace xrun
