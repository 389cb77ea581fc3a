#include <algorithm>
#include <set>

#include "common/text/text.hpp"
#include "launcher/status/snapshot.hpp"
#include "scheduler_adapters/hosts/folded_hosts.hpp"

namespace xrun {
namespace {

using Lines = std::vector<std::string>;
using Group = std::vector<int>;

constexpr size_t most_ranks_unfolded = 32;
constexpr size_t most_groups = 16;
constexpr size_t widest_command = 60;

std::string or_dash(const std::string& text) { return text.empty() ? "-" : text; }

// Cuts a long list at a comma.
std::string shortened(const std::string& list) {
  constexpr size_t widest = 20;
  const size_t comma = std::min(list.rfind(',', widest), list.find(',', widest));
  if (list.size() <= widest + 4 || comma == std::string::npos) return list;
  const std::string kept = list.substr(0, comma);
  const bool in_brackets = std::ranges::count(kept, '[') > std::ranges::count(kept, ']');
  return kept + (in_brackets ? ",...]" : ",...");
}

std::string command_of(const JobSummary& job) {
  const std::string command = join(job.command, " ");
  return command.size() <= widest_command ? command : command.substr(0, widest_command) + "...";
}

// The smallest first.
template <typename KeyOf>
std::vector<Group> group_by(const RankStatuses& statuses, KeyOf key_of) {
  std::map<std::invoke_result_t<KeyOf, const RankStatus&>, Group> by_key;
  for (const auto& [number, rank] : statuses.ranks) by_key[key_of(rank)].push_back(number);
  std::vector<Group> groups;
  groups.reserve(by_key.size());
  for (auto& [key, group] : by_key) groups.push_back(std::move(group));
  std::ranges::sort(groups, {}, [](const Group& each) { return std::pair(each.size(), each[0]); });
  return groups;
}

std::string hosts_of(const Plan& plan, const Group& group) {
  std::set<int> nodes;
  for (const int rank : group) nodes.insert(plan.ranks.node_of(rank));
  Lines names;
  for (const int node : nodes) names.push_back(plan.nodes[node].name);
  return shortened(fold_hosts(names));
}

std::string name_group(const Plan& plan, const Group& group) {
  const int spawn = plan.launch.spawn;
  return fmt::format("rank{} {}{} on {}", group.size() == 1 ? "" : "s",
                     shortened(fold_numbers(group)),
                     spawn == 0 ? "" : fmt::format(" of spawn {}", spawn), hosts_of(plan, group));
}

Lines row_for(const Plan& plan, const RankStatuses& statuses, const Group& group) {
  std::set<int> nodes;
  std::set<int> pids;
  std::set<int> gpus;
  std::set<int> awaited;
  std::set<uint64_t> sequences;
  std::set<std::string> calls;
  for (const int number : group) {
    const RankStatus& rank = statuses.ranks.at(number);
    nodes.insert(plan.ranks.node_of(number));
    if (rank.pid != 0) pids.insert(rank.pid);
    for (const std::string_view gpu : split(rank.gpus, ',')) {
      if (const auto ordinal = parse_int(gpu, 0, INT32_MAX)) gpus.insert(*ordinal);
    }
    if (rank.awaited) awaited.insert(*rank.awaited);
    if (rank.last_call) sequences.insert(rank.last_call->sequence);
    calls.insert(call_name(rank));
  }
  const auto folded = [](const std::set<int>& numbers) {
    return shortened(fold_numbers({numbers.begin(), numbers.end()}));
  };
  return {
      shortened(fold_numbers(group)) + (group.size() > 1 ? fmt::format(" ({})", group.size()) : ""),
      hosts_of(plan, group),
      nodes.size() == 1 ? folded(pids) : "",
      folded(gpus),
      phase_name(statuses.ranks.at(group.front())),
      calls.size() == 1 ? *calls.begin()
                        : fmt::format("#{} to #{}", *sequences.begin(), *sequences.rbegin()),
      folded(awaited)};
}

std::vector<Group> rows_of(const RankStatuses& statuses) {
  if (statuses.ranks.size() <= most_ranks_unfolded)
    return group_by(statuses, [](const RankStatus& rank) { return rank.rank; });
  std::vector<Group> groups =
      group_by(statuses, [](const RankStatus& rank) { return phase_name(rank) + call_name(rank); });
  // In a job that makes headway, each node is seen at another call.
  return groups.size() <= most_groups ? groups : group_by(statuses, phase_name);
}

// Returns how many ranks were in those that it dropped.
size_t keep_rarest_and_commonest(std::vector<Group>& groups, size_t most) {
  if (groups.size() <= most) return 0;
  const auto first = groups.begin() + static_cast<ptrdiff_t>(most) - 1;
  size_t ranks = 0;
  for (auto group = first; group != groups.end() - 1; ++group) ranks += group->size();
  groups.erase(first, groups.end() - 1);
  return ranks;
}

}  // namespace

Lines aligned(const std::vector<Lines>& rows) {
  Lines lines(rows.size());
  for (size_t column = 0, start = 0; column < rows.front().size(); ++column) {
    size_t end = start;
    for (size_t row = 0; row < rows.size(); ++row) {
      lines[row].resize(start, ' ');
      lines[row] += harmless(or_dash(rows[row][column]));
      end = std::max(end, lines[row].size());
    }
    start = end + 2;
  }
  return lines;
}

std::string clock_time(Duration age) {
  return fmt::format("{}:{:02}:{:02}", age / 1h, age / 1min % 60, age / 1s % 60);
}

std::string call_name(const RankStatus& rank) {
  const std::optional<Call>& call = rank.last_call;
  if (!call) return "";
  return (call->sequence == 0 ? "" : fmt::format("#{} ", call->sequence)) + describe(*call) +
         (rank.group.empty() ? "" : " among " + rank.group) +
         (rank.waits_in_background ? ", in the background" : "");
}

RankStatuses completed(RankStatuses statuses, const AttemptRecord& attempt) {
  std::set<int> silent;
  for (int number = 0; number < std::ssize(attempt.ranks); ++number) {
    if (statuses.ranks.contains(number)) continue;
    const RankRecord& record = attempt.ranks[number];
    statuses.ranks[number] = {.rank = number,
                              .phase = record.end ? RankPhase::ended : RankPhase::unknown,
                              .end = record.end,
                              .pid = record.pid};
    if (!record.end) silent.insert(record.node);
  }
  statuses.silent_nodes.assign(silent.begin(), silent.end());
  return statuses;
}

std::string phase_name(const RankStatus& rank) {
  if (rank.end && rank.end->signal != 0) return "killed by " + signal_name(rank.end->signal);
  if (rank.end) return fmt::format("exited {}", rank.end->code);
  if (rank.is_in_debugger) return "in debugger";
  if (rank.is_stopped()) return "stopped";
  switch (rank.phase) {
    case RankPhase::starting: return "not started";
    case RankPhase::running: return "running";
    case RankPhase::in_init: return "in init";
    case RankPhase::joined: return rank.is_waiting ? "waiting" : "joined";
    case RankPhase::in_fence: return "in fence";
    case RankPhase::finalized: return "finalized";
    default: return "no answer";
  }
}

bool is_in_known_wait(const RankStatus& rank) {
  return rank.phase == RankPhase::starting || rank.phase == RankPhase::in_init || rank.awaited;
}

RankStatuses with_awaited(RankStatuses statuses, const Plan& plan) {
  const WaitGraph graph(plan, statuses.calls);
  std::map<const Wait*, RankSet> holding_up;
  for (auto& [number, rank] : statuses.ranks) {
    const Wait* const wait = graph.wait_of(number);
    if (!rank.is_waiting || rank.awaited || wait == nullptr) continue;
    const RankSet& awaited = graph.awaited_by(*wait);
    if (!holding_up.contains(wait)) holding_up[wait] = awaited.without(graph.waiting());
    if (!awaited.empty())
      rank.awaited = (holding_up[wait].empty() ? awaited : holding_up[wait]).front();
  }
  return statuses;
}

std::optional<StallExplanation> who_holds_up(const Plan& plan, const RankStatuses& statuses) {
  Group late;
  bool some_wait = false;
  for (const auto& [number, rank] : statuses.ranks) {
    some_wait = some_wait || rank.phase == RankPhase::in_init;
    if (rank.phase == RankPhase::running) late.push_back(number);
  }
  if (some_wait && !late.empty())
    return StallExplanation{late, {name_group(plan, late), WaitReport::Until::it_joins}};
  // A job that gets on is always in some short wait.
  Duration oldest{};
  for (const Wait& wait : statuses.calls.waits) oldest = std::max(oldest, wait.longest);
  std::optional<StallExplanation> stall =
      explain_stall(WaitGraph(plan, statuses.calls), [&](const Wait& wait) {
        return is_libxruns(wait) ? 2 * wait.longest >= oldest : wait.longest > 0s;
      });
  if (stall) stall->wait.awaited = name_group(plan, stall->culprits);
  return stall;
}

Lines job_table(const std::vector<JobSummary>& jobs) {
  std::vector<Lines> rows = {
      {"JOB", "PID", "SCHEDULER", "STATE", "RANKS", "HOSTS", "TIME", "COMMAND"}};
  for (const JobSummary& job : jobs) {
    const auto if_known = [&](const std::string& text) { return job.has_answered() ? text : ""; };
    rows.push_back({job.id, std::to_string(job.pid), job.scheduler_job, job.state,
                    if_known(std::to_string(job.ranks)), if_known(std::to_string(job.hosts)),
                    if_known(clock_time(job.age)), command_of(job)});
  }
  return aligned(rows);
}

Lines job_heading(const JobSummary& job) {
  std::string heading = fmt::format("job {}, pid {}: {}", job.id, job.pid, job.state);
  if (job.attempt > 0) heading += fmt::format(", attempt {}", job.attempt);
  if (job.has_answered()) {
    heading += fmt::format(", {} on {}, {}, {}", count_of(job.ranks, "rank"),
                           count_of(job.hosts, "host"), clock_time(job.age), command_of(job));
  }
  if (job.note.empty()) return {harmless(heading)};
  return {harmless(heading), harmless(job.note)};
}

std::vector<Lines> rank_paragraphs(const Plan& plan, const Snapshot& snapshot, size_t most_stacks) {
  std::vector<Lines> parts{rank_table(plan, snapshot.statuses),
                           stack_groups(plan, snapshot.statuses, most_stacks)};
  for (const auto& [number, spawn] : snapshot.spawns) {
    Lines table = rank_table(spawn.plan, spawn.statuses);
    const std::string command = command_of({.command = command_line_of(spawn.plan.launch)});
    table.insert(table.begin(), harmless(fmt::format("spawn {}: {}", number, command)));
    parts.push_back(std::move(table));
    parts.push_back(stack_groups(spawn.plan, spawn.statuses, most_stacks));
  }
  return parts;
}

std::vector<std::string> command_line_of(const Launch& launch) {
  std::vector<std::string> words;
  for (const Program& program : launch.programs) {
    if (!words.empty()) words.emplace_back(":");
    words.insert(words.end(), program.argv.begin(), program.argv.end());
  }
  return words;
}

Lines rank_table(const Plan& plan, const RankStatuses& statuses) {
  std::vector<Group> groups = rows_of(statuses);
  const size_t left_out = keep_rarest_and_commonest(
      groups, statuses.ranks.size() <= most_ranks_unfolded ? most_ranks_unfolded : most_groups);
  std::vector<Lines> rows = {{"RANK", "HOST", "PID", "GPU", "PHASE", "LAST CALL", "WAITS FOR"}};
  for (const Group& group : groups) rows.push_back(row_for(plan, statuses, group));
  Lines lines = aligned(rows);
  if (left_out > 0) lines.push_back(fmt::format("and {} more, which --json lists", left_out));

  if (!statuses.silent_nodes.empty())
    lines.push_back(harmless("no answer from " + plan.name_nodes(statuses.silent_nodes)));
  if (const std::optional<StallExplanation> holdup = who_holds_up(plan, statuses)) {
    lines.push_back(harmless(holdup->wait.as_status()));
    for (size_t i = 0; i < holdup->culprits.size() && i < most_ranks_in_detail; ++i) {
      const RankStatus& rank = statuses.ranks.at(holdup->culprits[i]);
      if (rank.phase == RankPhase::unknown) continue;
      lines.push_back(
          harmless(fmt::format("  {}: {}", plan.name_ranks({rank.rank}), describe_process(rank))));
    }
  }
  if (const std::optional<Straggler> straggler = find_straggler(plan, statuses.calls))
    lines.push_back(harmless(straggler->text));
  return lines;
}

Lines stack_groups(const Plan& plan, const RankStatuses& statuses, size_t most_stacks) {
  std::vector<Group> groups = group_by(
      statuses, [](const RankStatus& rank) { return std::pair(rank.stack, rank.why_no_stack); });
  Lines failures;
  std::erase_if(groups, [&](const Group& group) {
    const RankStatus& rank = statuses.ranks.at(group.front());
    if (rank.stack.empty() && !rank.why_no_stack.empty()) {
      failures.push_back(
          harmless(fmt::format("no stack of {}: {}", name_group(plan, group), rank.why_no_stack)));
    }
    return rank.stack.empty();
  });
  const size_t left_out = keep_rarest_and_commonest(groups, most_stacks);
  Lines lines;
  for (const Group& group : groups) {
    lines.push_back(harmless(fmt::format("stack of {}:", name_group(plan, group))));
    for (const std::string& frame : statuses.ranks.at(group.front()).stack)
      lines.push_back("  " + harmless(frame));
  }
  if (left_out > 0) lines.push_back("other stacks, not shown: " + count_of(left_out, "rank"));
  lines.insert(lines.end(), failures.begin(), failures.end());
  return lines;
}

}  // namespace xrun
