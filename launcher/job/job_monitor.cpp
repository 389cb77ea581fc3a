#include "launcher/job/job_monitor.hpp"

#include "common/os/terminal.hpp"
#include "common/text/text.hpp"
#include "launcher/status/json.hpp"
#include "rendezvous/protocol/spawn_messages.hpp"

namespace xrun {
namespace {

constexpr Duration first_progress_pause = 2s;
constexpr Duration longest_progress_pause = 5s;
constexpr size_t most_stacks_unasked = 8;

// Empty unless it can be part of a socket's name.
std::string scheduler_job_of(const Plan& plan, const Environment& environment) {
  const std::string id = plan.scheduler->job_id(environment);
  return id.size() <= 32 && id.find_first_not_of("0123456789[]_") == std::string::npos ? id : "";
}

bool is_only_for_the_record(const Frame& frame) {
  return frame.type == Milestones::type || frame.type == Activity::type;
}

}  // namespace

JobMonitor::JobMonitor(const EventLoop& loop, const Plan& plan, const Environment& environment,
                       const Startup& startup, Console& console, Supervisor& supervisor)
    : loop_(loop),
      plan_(&plan),
      startup_(startup),
      console_(console),
      supervisor_(supervisor),
      timeline_{.job_id = startup.job_id(), .scheduler_job = scheduler_job_of(plan, environment)},
      followers_(loop,
                 [this](const Followers::OnSnapshot& on_taken) {
                   take_snapshot({.is_live = true}, [=, this](const Snapshot& snapshot) {
                     on_taken(*plan_, snapshot);
                   });
                 }),
      progress_timer_(loop),
      silence_(loop, timeline_.job_id,
               {.plan = [this]() -> const Plan& { return *plan_; },
                // Ranks whose output is not being read are idle for that reason, and
                // those that have spawned may be waiting for their children.
                .could_print =
                    [this] {
                      return console_.is_flushed() && in_attempt_ && !state().ending() &&
                             live_spawns().empty() && !supervisor_.deadlines_are_paused();
                    },
                .query =
                    [this](bool stacks, const OnStatuses& on_statuses) {
                      query_status({.wants_stacks = stacks}, on_statuses);
                    },
                .say = [this](const std::string& line) { console_.say(line); }}) {
  try {
    server_.emplace(loop, timeline_.job_id, timeline_.scheduler_job,
                    std::bind_front(&JobMonitor::answer, this),
                    std::bind_front(&Followers::add, &followers_));
  } catch (const Error& error) {
    console_.say(fmt::format("--status will not find this job: {}", error.what()));
  }
  if (plan.launch.records_activity) recorder_.emplace(timeline_, supervisor);
  if (isatty(STDERR_FILENO) != 0) show_progress(first_progress_pause);
}

void JobMonitor::attempt_began(const Plan& plan) {
  plan_ = &plan;
  timeline_.attempts.emplace_back(plan, timeline_.now());
  in_attempt_ = true;
  if (recorder_) recorder_->world_began(plan);
  if (timeline_.attempts.size() > 1) silence_.end_silence();
}

void JobMonitor::spawn_began(const Plan& plan) {
  timeline_.attempts.back().spawns.emplace_back(plan, timeline_.now());
  if (recorder_) recorder_->world_began(plan);
}

AttemptRecord& JobMonitor::record_of(int spawn) {
  AttemptRecord& attempt = timeline_.attempts.back();
  if (spawn < 0 || spawn > std::ssize(attempt.spawns))
    throw ProtocolError("a message names no spawn");
  return spawn == 0 ? attempt : attempt.spawns[spawn - 1];
}

std::vector<JobState*> JobMonitor::live_spawns() const {
  std::vector<JobState*> worlds = supervisor_.spawned_states();
  std::erase_if(worlds,
                [this](const JobState* world) { return !in_attempt_ || !world->has_ranks(); });
  return worlds;
}

void JobMonitor::attempt_ended() {
  if (!std::exchange(in_attempt_, false)) return;
  AttemptRecord& attempt = timeline_.attempts.back();
  attempt.ended = timeline_.now();
  attempt.outcome = outcome();
  attempt.straggler = state().straggler();
  if (recorder_) recorder_->attempt_ended();
  for (const auto& [id, query] : std::exchange(queries_, {}))
    query.second(completed({}, record_of(query.first)));
}

bool JobMonitor::hear(const Frame& frame) {
  if (frame.type == Output::type) silence_.end_silence();
  if (!in_attempt_) return is_only_for_the_record(frame);
  if (frame.type != SpawnFrame::type) return hear(0, frame);
  const auto message = decode<SpawnFrame>(frame);
  return hear(message.spawn, message.frame);
}

bool JobMonitor::hear(int spawn, const Frame& frame) {
  AttemptRecord& record = record_of(spawn);
  if (recorder_) recorder_->hear(spawn, frame);
  if (frame.type == RankEnded::type) {
    const auto message = decode<RankEnded>(frame);
    RankRecord& rank = record.rank(message.rank);
    rank.ended = timeline_.now();
    rank.end = message.end;
  } else if (frame.type == Milestones::type) {
    for (const Milestone& milestone : decode<Milestones>(frame).list)
      record.note(milestone, timeline_.now());
  }
  return is_only_for_the_record(frame);
}

void JobMonitor::note_message(const Diagnostic& message) {
  if (recorder_) recorder_->note_message(message.text);
}

bool JobMonitor::keeps_back(const Frame& frame, const Callback& release) {
  return recorder_ && in_attempt_ &&
         recorder_->keeps_back(frame, std::bind_front(&JobMonitor::take_snapshot, this), release);
}

History JobMonitor::take_history() { return recorder_ ? recorder_->finish() : History(); }

std::vector<int> JobMonitor::nodes_yet_to_start() const {
  std::set<int> nodes;
  for (const RankRecord& rank : timeline_.attempts.back().ranks) {
    if (!rank.started) nodes.insert(rank.node);
  }
  return {nodes.begin(), nodes.end()};
}

void JobMonitor::job_ended() {
  followers_.job_ended(summary(), {supervisor_.status(), supervisor_.reason(), state().culprit()});
}

Timeline JobMonitor::finish() {
  attempt_ended();
  timeline_.outcome = outcome();
  timeline_.outcome.reason = supervisor_.reason();
  return std::move(timeline_);
}

Outcome JobMonitor::outcome() const {
  return {state().status(), state().reason(), state().culprit()};
}

JobSummary JobMonitor::summary() const {
  JobSummary job{.id = timeline_.job_id,
                 .scheduler_job = timeline_.scheduler_job,
                 .pid = getpid(),
                 .state = "running",
                 .ranks = plan_->ranks.size(),
                 .hosts = plan_->ranks.nodes(),
                 .attempt = timeline_.attempts.empty() ? 0 : timeline_.attempts.back().number,
                 .age = timeline_.now()};
  job.command = command_line_of(plan_->launch);
  if (startup_.is_under_way()) {
    job.state = "starting";
    job.note = fmt::format("{}; {}", progress(), startup_.current_wait().as_status());
  } else if (supervisor_.is_between_attempts()) {
    job.state = "starting";
    job.note = supervisor_.current_wait();
  } else if (state().ending() || state().all_ranks_ended()) {
    job.state = "ending";
    job.note = state().reason();
  }
  return job;
}

void JobMonitor::query_status(const StatusQuery& query, const OnStatuses& on_statuses) {
  if (timeline_.attempts.empty()) {
    RankStatuses statuses;
    for (int rank = 0; rank < plan_->ranks.size(); ++rank) statuses.ranks[rank] = {.rank = rank};
    return on_statuses(statuses);
  }
  if (!in_attempt_ || state().all_ranks_ended())
    return on_statuses(completed({}, timeline_.attempts.back()));
  query_world(state(), query, on_statuses);
}

void JobMonitor::query_world(JobState& world, const StatusQuery& query,
                             const OnStatuses& on_statuses) {
  const Plan& plan = world.plan();
  queries_[++last_query_] = {plan.launch.spawn, on_statuses};
  world.collector().take(query, [this, &plan, id = last_query_](const RankStatuses& statuses) {
    const auto waiting = queries_.extract(id);
    if (waiting.empty()) return;
    const auto& [spawn, on_taken] = waiting.mapped();
    on_taken(with_awaited(completed(statuses, record_of(spawn)), plan));
  });
}

void JobMonitor::take_snapshot(const StatusQuery& query,
                               const std::function<void(const Snapshot&)>& on_taken) {
  const std::vector<JobState*> spawns = live_spawns();
  const auto snapshot = std::make_shared<Snapshot>();
  const auto count_one = after_calls(spawns.size() + 1, [=, this] {
    snapshot->job = summary();
    on_taken(*snapshot);
  });
  for (JobState* world : spawns) {
    SpawnSnapshot& part = snapshot->spawns[world->plan().launch.spawn] = {world->plan()};
    query_world(*world, query, [&part, count_one](const RankStatuses& statuses) {
      part.statuses = statuses;
      count_one();
    });
  }
  query_status(query, [=](const RankStatuses& statuses) {
    snapshot->statuses = statuses;
    count_one();
  });
}

void JobMonitor::answer(const StatusRequest& request, const StatusServer::Reply& reply) {
  if (!request.ranks) return reply(encode(summary()));
  take_snapshot({.wants_stacks = request.stacks}, [=, this](const Snapshot& snapshot) {
    if (request.json) return reply(encode(StatusText{snapshot_as_json(snapshot, plan_)}));
    std::string text = join(job_heading(snapshot.job), "\n") + "\n";
    for (const auto& part : rank_paragraphs(*plan_, snapshot)) {
      if (!part.empty()) text += "\n" + join(part, "\n") + "\n";
    }
    reply(encode(StatusText{text}));
  });
}

void JobMonitor::show_ranks(const Callback& then) {
  take_snapshot({.wants_stacks = true}, [this, then](const Snapshot& snapshot) {
    if (recorder_) recorder_->note_last_look(snapshot);
    for (const auto& part : rank_paragraphs(*plan_, snapshot, most_stacks_unasked)) {
      for (const std::string& line : part) console_.say("  " + line);
    }
    then();
  });
}

// Empty when the job waits for nothing that is part of a start.
std::string JobMonitor::progress() const {
  if (startup_.is_under_way())
    return fmt::format("{} of {} up", startup_.agents_up(),
                       count_of(plan_->ranks.nodes() + std::ssize(plan_->spares), "agent"));
  if (!in_attempt_ || state().ending() || supervisor_.deadlines_are_paused()) return "";
  const AttemptRecord& attempt = timeline_.attempts.back();
  const std::string all = count_of(std::ssize(attempt.ranks), "rank");
  if (const int started = attempt.count(&RankRecord::started); started < std::ssize(attempt.ranks))
    return fmt::format("{} of {} started", started, all);
  // Until one rank joins, nothing says that this program's ranks ever will.
  const int joined = attempt.count(&RankRecord::joined);
  if (joined == 0 || joined == std::ssize(attempt.ranks)) return "";
  return fmt::format("{} of {} joined", joined, all);
}

// In whole lines, which cannot collide with output that reaches the terminal by way of `tee`.
void JobMonitor::show_progress(Duration pause) {
  progress_timer_.start(pause, [this, pause] {
    const std::string text = progress();
    // In the background, it would cut into whatever the user is doing.
    const bool is_wanted = !is_in_background_of(STDERR_FILENO);
    if (is_wanted && !console_.line_is_open() && !text.empty() && text != progress_shown_)
      console_.say("starting: " + (progress_shown_ = text));
    show_progress(std::min<Duration>(pause + 250ms, longest_progress_pause));
  });
}

}  // namespace xrun
