#include "agent/inspection/inspector.hpp"

#include <algorithm>

#include "agent/inspection/rank_processes.hpp"
#include "agent/inspection/stacks.hpp"
#include "common/error.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr size_t tail_bytes = 2048;
constexpr size_t lines_in_exit_details = 10;
constexpr size_t longest_line = 300;
constexpr Duration time_to_collect_milestones = 100ms;

}  // namespace

std::vector<std::string> last_lines(std::string_view text, size_t most) {
  std::vector<std::string> lines;
  for (std::string_view line : split(text, '\n')) {
    line = line.substr(0, line.find_last_not_of("\r \t") + 1);
    line.remove_prefix(line.rfind('\r') + 1);
    if (!line.empty()) lines.emplace_back(line.substr(0, longest_line));
  }
  lines.erase(lines.begin(), lines.end() - static_cast<ptrdiff_t>(std::min(most, lines.size())));
  return lines;
}

Inspector::Inspector(const EventLoop& loop, std::string job_id, int node,
                     const std::vector<RankPlan>& plans,
                     std::function<RankPhase(int rank)> phase_of,
                     std::function<void(const Frame&)> to_parent)
    : loop_(loop),
      job_id_(std::move(job_id)),
      node_(node),
      phase_of_(std::move(phase_of)),
      to_parent_(std::make_shared<std::function<void(const Frame&)>>(std::move(to_parent))),
      sending_(loop) {
  for (const RankPlan& plan : plans) {
    const Environment& environment = plan.process.environment;
    ranks_[plan.rank].status = {.rank = plan.rank,
                                .gpus = lookup(environment, "XRUN_GPUS").value_or("")};
    if (const auto path = lookup(environment, "PATH")) tool_environment_["PATH"] = *path;
  }
}

void Inspector::rank_started(int rank, pid_t pid) {
  ranks_.at(rank).status.pid = pid;
  note({rank, pid});
}

void Inspector::rank_joined(int rank) { note({rank}); }

void Inspector::note(Milestone milestone) {
  if (unsent_.empty()) sending_.start(time_to_collect_milestones, [this] { send_milestones(); });
  unsent_.emplace_back(milestone, Clock::now());
}

void Inspector::send_milestones() {
  Milestones message;
  for (auto [milestone, time] : std::exchange(unsent_, {})) {
    milestone.age = std::chrono::duration_cast<Duration>(Clock::now() - time);
    message.list.push_back(milestone);
  }
  if (!message.list.empty()) (*to_parent_)(encode(message));
}

void Inspector::rank_wrote(int rank, Stream stream, std::string_view bytes) {
  Rank& writer = ranks_.at(rank);
  writer.last_heard = Clock::now();
  writer.last_stream = stream;
  std::string& tail = writer.tails[static_cast<int>(stream)];
  tail += bytes.substr(bytes.size() - std::min(bytes.size(), tail_bytes));
  tail.erase(0, tail.size() - std::min(tail.size(), tail_bytes));
}

void Inspector::rank_ended(int rank, ProcessEnd end) {
  send_milestones();
  Rank& ended = ranks_.at(rank);
  ended.status.end = end;
  if (end.shell_status() == 0) return;
  const bool was_killed =
      end.shell_status() == exit_status::signal_base + SIGKILL;  // perhaps inside a script
  (*to_parent_)(encode(
      ExitDetails{rank, was_killed ? oom_kills_.evidence() : "",
                  last_lines(ended.tails[static_cast<int>(Stream::err)], lines_in_exit_details)}));
}

void Inspector::answer(const StatusQuery& request) {
  const auto is_here = [this](int rank) { return ranks_.contains(rank); };
  const std::vector<int> asked = request.ranks_asked();
  if (!asked.empty() && std::ranges::none_of(asked, is_here)) return;
  StatusReply reply{request.id, node_};
  for (const auto& [number, rank] : ranks_) {
    RankStatus& status = reply.ranks.emplace_back(rank.status);
    if (status.pid != 0) status.phase = status.end ? RankPhase::ended : phase_of_(number);
    status.silent_for = std::chrono::duration_cast<Duration>(Clock::now() - rank.last_heard);
    status.last_line = join(last_lines(rank.tails[static_cast<int>(rank.last_stream)], 1), "");
  }
  BackgroundThread& thread = request.wants_stacks() ? stack_taking_ : quick_looks_;
  thread.run([request, deadline = Clock::now() + StatusQuery::time_for_stacks,
              reply = std::move(reply), job_id = job_id_, tools = tool_environment_, loop = loop_,
              to_parent = std::weak_ptr(to_parent_)]() mutable {
    look_at_processes(job_id, reply.ranks);
    std::vector<RankStatus*> wanted;
    for (RankStatus& rank : reply.ranks) {
      const bool is_wanted =
          request.all_stacks || std::ranges::count(request.stacks_of, rank.rank) > 0;
      if (is_wanted && rank.state != '?') wanted.push_back(&rank);
    }
    take_stacks(wanted, tools, deadline);
    loop.post([to_parent, frame = encode(reply)] {
      if (const auto send = to_parent.lock()) (*send)(frame);
    });
  });
}

}  // namespace xrun
