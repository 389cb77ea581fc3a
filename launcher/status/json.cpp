#include "launcher/status/json.hpp"

#include <ctime>
#include <nlohmann/json.hpp>

#include "common/text/text.hpp"

namespace xrun {
namespace {

using nlohmann::json;

constexpr int format_version = 1;

// ASCII alone, so that nothing in it acts on a terminal.
std::string finished(json whole) {
  whole["version"] = format_version;
  return whole.dump(-1, ' ', true, json::error_handler_t::replace) + "\n";
}

json or_null(const std::string& text) { return text.empty() ? json() : json(text); }
json or_null(const std::optional<int>& number) { return number ? json(*number) : json(); }
json pid_or_null(int pid) { return pid == 0 ? json() : json(pid); }
json seconds(const std::optional<Duration>& time) {
  return time ? json(std::chrono::duration<double>(*time).count()) : json();
}

std::string iso_date(std::chrono::system_clock::time_point date) {
  const time_t whole_seconds = std::chrono::system_clock::to_time_t(date);
  tm parts{};
  char text[32];
  strftime(text, sizeof text, "%FT%T", gmtime_r(&whole_seconds, &parts));
  return fmt::format("{}.{:03}Z", text, date.time_since_epoch() / 1ms % 1000);
}

void add_end(json& rank, const std::optional<ProcessEnd>& end) {
  rank["exit_status"] = end ? json(end->shell_status()) : json();
  rank["signal"] = or_null(end && end->signal != 0 ? signal_name(end->signal) : "");
}

void add_outcome(json& object, const Outcome& outcome) {
  object["exit_status"] = outcome.status;
  object["reason"] = or_null(outcome.reason);
  object["culprit"] = or_null(outcome.culprit);
}

json job_object(const JobSummary& job) {
  const auto if_known = [&](const json& value) { return job.has_answered() ? value : json(); };
  return {{"job_id", job.id},
          {"scheduler_job", or_null(job.scheduler_job)},
          {"pid", job.pid},
          {"state", job.state},
          {"note", or_null(job.note)},
          {"size", if_known(job.ranks)},
          {"num_nodes", if_known(job.hosts)},
          {"attempt", if_known(job.attempt)},
          {"seconds", if_known(seconds(job.age))},
          {"command", if_known(job.command)}};
}

std::vector<int> gpus_in(const std::string& list) {
  std::vector<int> gpus;
  for (const std::string_view gpu : split(list, ',')) {
    if (const auto ordinal = parse_int(gpu, 0, INT32_MAX)) gpus.push_back(*ordinal);
  }
  return gpus;
}

json straggler_object(const std::optional<Straggler>& straggler) {
  if (!straggler) return nullptr;
  return {{"rank", straggler->slowest},
          {"host", straggler->host},
          {"gpus", gpus_in(straggler->gpus)},
          {"ranks", straggler->ranks},
          {"lost_share", straggler->lost_share}};
}

json rank_object(const Plan& plan, const RankStatus& rank) {
  const bool was_seen = rank.state != '?';
  json object = {{"rank", rank.rank},
                 {"host", plan.nodes[plan.ranks.node_of(rank.rank)].name},
                 {"pid", pid_or_null(rank.pid)},
                 {"gpus", gpus_in(rank.gpus)},
                 {"phase", rank.end ? "ended" : phase_name(rank)},
                 {"last_call", nullptr},
                 {"waits_for", or_null(rank.awaited)},
                 {"cpu_seconds", was_seen ? seconds(rank.cpu_time) : json()},
                 {"silent_seconds", was_seen ? seconds(rank.silent_for) : json()},
                 {"last_line", or_null(rank.last_line)}};
  if (const std::optional<Call>& call = rank.last_call) {
    object["last_call"] = {{"number", call->sequence}, {"call", describe(*call)}};
    if (!rank.group.empty()) object["last_call"]["group"] = rank.group;
    if (rank.waits_in_background) object["last_call"]["in_background"] = true;
  }
  if (!rank.stack.empty()) object["stack"] = rank.stack;
  if (!rank.why_no_stack.empty()) object["why_no_stack"] = rank.why_no_stack;
  add_end(object, rank.end);
  return object;
}

void add_figures(json& rank, const RankFigures& live) {
  const auto whole = [](const std::optional<double>& value) {
    return value ? json(static_cast<int64_t>(*value)) : json();
  };
  const auto in_thousandths = [](const std::optional<double>& value) {
    return value ? json(static_cast<double>(static_cast<int64_t>(*value * 1000)) / 1000) : json();
  };
  rank["cpu_percent"] = whole(live.figures.cpu_percent);
  rank["memory_bytes"] = whole(live.figures.memory_bytes);
  rank["gpu_percent"] = whole(live.figures.gpu_percent);
  rank["gpu_memory_bytes"] = whole(live.figures.gpu_memory_bytes);
  rank["calls_per_second"] = in_thousandths(live.figures.calls_per_second);
  rank["waiting_share"] = in_thousandths(live.figures.waiting_share);
  rank["odd"] = or_null(std::string(oddity_name(live.oddity)));
}

json rank_records(const AttemptRecord& attempt) {
  json ranks = json::array();
  for (const RankRecord& record : attempt.ranks) {
    json rank = {{"rank", ranks.size()},
                 {"host", attempt.hosts[record.node]},
                 {"pid", pid_or_null(record.pid)},
                 {"started", seconds(record.started)},
                 {"joined", seconds(record.joined)},
                 {"ended", seconds(record.ended)}};
    add_end(rank, record.end);
    ranks.push_back(std::move(rank));
  }
  return ranks;
}

json attempt_object(const AttemptRecord& attempt) {
  json spawns = json::array();
  for (const AttemptRecord& spawn : attempt.spawns) {
    spawns.push_back({{"spawn", spawns.size() + 1},
                      {"programs", spawn.programs},
                      {"started", seconds(spawn.launched)},
                      {"ranks", rank_records(spawn)}});
  }
  json object = {{"attempt", attempt.number},
                 {"started", seconds(attempt.launched)},
                 {"ended", seconds(attempt.ended)},
                 {"straggler", straggler_object(attempt.straggler)},
                 {"ranks", rank_records(attempt)}};
  if (!spawns.empty()) object["spawns"] = std::move(spawns);
  add_outcome(object, attempt.outcome);
  return object;
}

}  // namespace

std::string jobs_as_json(const std::vector<JobSummary>& jobs) {
  json whole = {{"jobs", json::array()}};
  for (const JobSummary& job : jobs) whole["jobs"].push_back(job_object(job));
  return finished(std::move(whole));
}

std::string snapshot_as_json(const Snapshot& snapshot, const Plan* plan,
                             const std::vector<RankFigures>& live) {
  json whole = job_object(snapshot.job);
  whole["ranks"] = whole["silent_hosts"] = whole["awaited"] = json::array();
  whole["straggler"] = nullptr;
  if (plan == nullptr) return finished(std::move(whole));
  whole["straggler"] = straggler_object(find_straggler(*plan, snapshot.statuses.calls));
  for (const auto& [number, rank] : snapshot.statuses.ranks)
    whole["ranks"].push_back(rank_object(*plan, rank));
  for (size_t rank = 0; rank < live.size(); ++rank) add_figures(whole["ranks"][rank], live[rank]);
  for (const auto& [number, spawn] : snapshot.spawns) {
    json ranks = json::array();
    for (const auto& [each, rank] : spawn.statuses.ranks)
      ranks.push_back(rank_object(spawn.plan, rank));
    whole["spawns"].push_back({{"spawn", number},
                               {"command", command_line_of(spawn.plan.launch)},
                               {"ranks", std::move(ranks)}});
  }
  for (const int node : snapshot.statuses.silent_nodes)
    whole["silent_hosts"].push_back(plan->nodes[node].name);
  if (const auto holdup = who_holds_up(*plan, snapshot.statuses))
    whole["awaited"] = holdup->culprits;
  return finished(std::move(whole));
}

std::string ending_as_json(const JobSummary& job, const Outcome& outcome) {
  json whole = job_object(job);
  add_outcome(whole, outcome);
  return finished(std::move(whole));
}

std::string report_as_json(const Timeline& timeline, const Options& options) {
  json whole = {{"xrun", XRUN_VERSION},
                {"job_id", or_null(timeline.job_id)},
                {"scheduler_job", or_null(timeline.scheduler_job)},
                {"started_at", iso_date(timeline.date)},
                {"seconds", seconds(timeline.now())},
                {"programs", json::array()},
                {"attempts", json::array()}};
  add_outcome(whole, timeline.outcome);
  for (const ProgramOptions& program : options.programs) whole["programs"].push_back(program.argv);
  for (const AttemptRecord& attempt : timeline.attempts)
    whole["attempts"].push_back(attempt_object(attempt));
  return finished(std::move(whole));
}

}  // namespace xrun
