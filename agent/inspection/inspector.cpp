#include "agent/inspection/inspector.hpp"

#include <algorithm>

#include "agent/inspection/rank_processes.hpp"
#include "agent/inspection/stacks.hpp"
#include "common/error.hpp"

namespace xrun {
namespace {

constexpr Duration time_to_collect_milestones = 100ms;

}  // namespace

Inspector::Inspector(Context context, const std::vector<RankPlan>& plans)
    : context_(std::move(context)),
      sending_(context_.loop),
      calls_(context_.loop, context_.socket_name, context_.launch, context_.job_size,
             {.is_here = [this](int rank) { return ranks_.contains(rank); },
              .on_alarm = context_.on_alarm,
              .on_note =
                  [this](const std::string& note) {
                    if (context_.launch.verbose) context_.to_parent(encode(Notice{note, note}));
                  },
              .on_debugger = context_.on_debugger,
              .on_stopped_by_tracer = context_.on_stopped_by_tracer}) {
  for (const RankPlan& plan : plans) {
    const Environment& environment = plan.process.environment;
    ranks_[plan.rank].status = {.rank = plan.rank,
                                .gpus = lookup(environment, "XRUN_GPUS").value_or("")};
    ranks_[plan.rank].tail = {plan.rank, context_.launch.streams};
    ranks_[plan.rank].gpu_variables = gpu_variables_in(environment);
    if (const auto path = lookup(environment, "PATH")) tool_environment_["PATH"] = *path;
  }
  if (!context_.launch.records_activity) return;
  sampler_.emplace(context_.loop, context_.job_id, context_.job_size, std::ssize(plans),
                   ActivitySampler::Handlers{std::bind_front(&Inspector::glance, this),
                                             context_.libxrun_clients, context_.to_parent});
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
  if (!message.list.empty()) context_.to_parent(encode(message));
}

void Inspector::rank_wrote(int rank, Stream stream, std::string_view bytes) {
  if (sampler_) sampler_->rank_wrote(rank, stream, bytes);
  Rank& writer = ranks_.at(rank);
  writer.last_heard = Clock::now();
  writer.tail.add(stream, bytes);
}

void Inspector::rank_ended(int rank, ProcessEnd end) {
  send_milestones();
  if (sampler_) sampler_->rank_ended(rank);
  Rank& ended = ranks_.at(rank);
  ended.status.end = end;
  if (end.shell_status() == 0 && !context_.launch.streams.hides(rank)) return;
  ExitDetails details = ended.tail.exit_details(end.shell_status());
  // Perhaps inside a script.
  if (details.status == exit_status::signal_base + SIGKILL)
    details.memory_evidence = oom_kills_.evidence();
  context_.to_parent(encode(details));
}

void Inspector::answer(const StatusQuery& request) {
  const auto is_here = [this](int rank) { return ranks_.contains(rank); };
  if (!request.ranks.empty() && std::ranges::none_of(request.ranks, is_here)) return;
  const auto reply = [this, request] {
    look_closely(request, [this, is_live = request.is_live](StatusReply all) {
      if (is_live) add_usage(all.ranks);
      context_.to_parent(encode(all));
    });
  };
  // A live view asks every second, and descriptions cost the ranks time.
  request.is_live ? reply() : calls_.when_described(reply);
}

void Inspector::add_usage(std::vector<RankStatus>& statuses) {
  std::map<int, pid_t> started;
  std::map<int, GpuUser> users;
  for (const RankStatus& status : statuses) {
    if (status.state == '?') continue;
    const Rank& rank = ranks_.at(status.rank);
    started[status.rank] = rank.status.pid;
    users[status.rank] = {status.pid, rank.gpu_variables};
  }
  const auto& memory = helpers_memory_.latest([started] { return memory_of_helpers(started); });
  const auto& gpus = gpu_use_.latest([users] { return read_gpu_use(users); });
  for (RankStatus& status : statuses) {
    if (status.state == '?') continue;
    if (memory.contains(status.rank)) status.memory_bytes += memory.at(status.rank);
    if (gpus.contains(status.rank)) status.gpu_use = gpus.at(status.rank);
  }
}

void Inspector::answer(const CallQuery& request, const OnSummary& on_summary) {
  const auto reply = [this, on_summary] {
    if (context_.libxrun_clients().empty()) return on_summary(last_calls());
    look_closely({}, [on_summary](StatusReply all) { on_summary(std::move(all.calls)); });
  };
  request.wants_descriptions ? calls_.when_described(reply) : reply();
}

CallSummary Inspector::last_calls() {
  std::map<int, pid_t> ignored;
  return look(ignored).calls;
}

void Inspector::send_last_activity() {
  if (sampler_) sampler_->finish();
}

std::vector<RankStatus> Inspector::phases() const {
  std::vector<RankStatus> statuses;
  for (const auto& [number, rank] : ranks_) {
    RankStatus& status = statuses.emplace_back(rank.status);
    if (status.pid != 0) status.phase = status.end ? RankPhase::ended : context_.phase_of(number);
    status.is_in_debugger = !status.end && context_.is_in_debugger(number);
  }
  return statuses;
}

std::vector<RankStatus> Inspector::glance() {
  std::vector<RankStatus> statuses = phases();
  std::map<int, pid_t> callers;
  calls_.look(statuses, callers);
  for (RankStatus& status : statuses) {
    if (callers.contains(status.rank)) status.pid = callers[status.rank];
  }
  return statuses;
}

StatusReply Inspector::look(std::map<int, pid_t>& callers) {
  StatusReply reply{.node = context_.node, .ranks = phases()};
  for (RankStatus& status : reply.ranks) {
    const Rank& rank = ranks_.at(status.rank);
    status.silent_for = std::chrono::duration_cast<Duration>(Clock::now() - rank.last_heard);
    status.last_line = rank.tail.last_line();
  }
  reply.calls = calls_.look(reply.ranks, callers);
  reply.calls.nodes = {context_.node};
  return reply;
}

void Inspector::look_closely(const StatusQuery& request,
                             std::function<void(StatusReply)> on_reply) {
  std::map<int, pid_t> callers;
  StatusReply reply = look(callers);
  reply.id = request.id;
  on_reply = [this, then = std::move(on_reply)](StatusReply whole) {
    for (const RankStatus& rank : whole.ranks) {
      if (rank.state == 't') context_.on_stopped_by_tracer(rank.rank, rank.pid);
    }
    then(std::move(whole));
  };
  BackgroundThread& thread = request.wants_stacks ? stack_taking_ : quick_looks_;
  thread.run([request, deadline = Clock::now() + StatusQuery::time_for_stacks, callers,
              reply = std::move(reply), job_id = context_.job_id, size = context_.job_size,
              tools = tool_environment_, loop = context_.loop, alive = std::weak_ptr(alive_),
              on_reply = std::move(on_reply)]() mutable {
    CallSummary libxruns = look_at_processes(job_id, size, callers, reply.ranks);
    reply.calls = merge({std::move(reply.calls), std::move(libxruns)});
    std::vector<RankStatus*> wanted;
    for (RankStatus& rank : reply.ranks) {
      const bool is_wanted =
          request.ranks.empty() || std::ranges::count(request.ranks, rank.rank) > 0;
      if (request.wants_stacks && is_wanted && rank.state != '?') wanted.push_back(&rank);
    }
    take_stacks(wanted, tools, deadline);
    loop.post([alive, reply = std::move(reply), on_reply = std::move(on_reply)] {
      if (!alive.expired()) on_reply(reply);
    });
  });
}

}  // namespace xrun
